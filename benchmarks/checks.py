"""What the benchmarks of faults share: a tally of checks, a folder's contents, and what a server holds at rest."""

import os
import subprocess
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import anyio
import psutil
from common import end, harness, left_after, processes_of, rss

IDLE_SECONDS = 2
"""The `idle_timeout` of a server that is to come to rest."""
MAX_GROWTH_MB = 10
GRACE_SECONDS = 3
MEMORY = "Memory, MB"


class Tally:
    """How often each check was made, and how often it failed."""

    def __init__(self, report):
        self.report = report
        self.made = Counter()
        self.wrong = Counter()

    def check(self, name, holds, evidence):
        self.made[name] += 1
        self.wrong[name] += not holds
        self.report.check(holds, f"{name}: {evidence}")
        return holds

    def check_files(self, name, folder, expected):
        """The folder holds exactly the expected files."""
        found = files_in(folder)
        wrong = sorted(path for path in {*found, *expected} if found.get(path) != expected.get(path))
        examples = {path: (found.get(path), expected.get(path)) for path in wrong[:2]}
        return self.check(name, not wrong, f"{len(wrong)} files differ; found and expected: {examples}")

    def show(self):
        rows = [[name, f"{count:,}", self.wrong[name]] for name, count in sorted(self.made.items())]
        self.report.table(["Check", "Count", "Wrong"], rows)


def files_in(folder):
    """The text of each file by its relative path, with line endings as they are, and without `.git`."""
    found = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name != ".git"]
        for path in (Path(parent, name) for name in names):
            with suppress(FileNotFoundError):
                found[str(path.relative_to(folder))] = path.read_bytes().decode()
    return found


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


def commit_all(folder):
    """Make the folder a repository with one commit."""
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "gc.auto=0"]
    for arguments in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Add files"]):
        subprocess.run([*git, *arguments], cwd=folder, check=True)


def fake_agents(locum, name):
    """The processes of the fake agent that has `name` as its first argument."""
    found = []
    for process in locum.descendants():
        with suppress(psutil.Error):
            if process.cmdline()[: len(harness.FAKE) + 1] == [*harness.FAKE, name]:
                found.append(process)
    return found


async def together(work, jobs, at_once):
    """Give each job to `work`, so many at once."""
    jobs = iter(jobs)

    async def caller():
        for job in jobs:
            await work(job)

    async with anyio.create_task_group() as tasks:
        for _ in range(at_once):
            tasks.start_soon(caller)


async def kill_server(locum, user, tally):
    """Send SIGKILL, and check that all that the server started ends too. Gives the seconds that this took."""
    locum.process.suspend()  # Listing its descendants takes longer than some of the work that the kill is to cut.
    descendants = locum.descendants()
    locum.process.kill()
    killed = time.monotonic()
    left = await left_after(GRACE_SECONDS, lambda: {*harness.alive(descendants), *processes_of(user)})
    seconds = time.monotonic() - killed
    tally.check(f"Kills that left no process after {GRACE_SECONDS} s", not left, left)
    end(left)
    return seconds


async def at_rest(user, *servers):
    """What the servers hold once their agents have been retired."""
    await anyio.sleep(IDLE_SECONDS)
    left = await left_after(10, lambda: set(processes_of(user)) - set(servers))
    await anyio.sleep(1)  # The sockets of the last agent close just after it does.
    return {
        "Other processes": len(left),
        "Descriptors": sum(server.num_fds() for server in servers),
        MEMORY: round(max(rss([server]) for server in servers), 1),
    }


def show_growth(report, before, after):
    """Compare two results of `at_rest`."""
    most = before | {"Other processes": 0, MEMORY: round(before[MEMORY] + MAX_GROWTH_MB, 1)}
    rows = [
        [name, before[name], now, most[name], report.check(now <= most[name], f"{name}: {before[name]}, then {now}")]
        for name, now in after.items()
    ]
    report.table(["At rest", "After the warm-up", "At the end", "At most", "Target"], rows)
