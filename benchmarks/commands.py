"""Times a sandboxed command, with its change tracking, and how long other calls wait meanwhile.

Exits 1 if it takes over 60 ms in the small tree, or over ten times as long as `git status` in the large one.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import anyio
from common import WrongAnswer, flags, positive

from locum.bridge.system.cache import Cache
from locum.server.changes.workspace import Workspace
from locum.server.folder.observations import Observations
from locum.server.folder.paths import Folder
from locum.server.sandbox.shell import Shell
from locum.server.settings import Settings
from locum.server.tools.context import FolderContext
from locum.server.tools.running import RunCommand, run_command

MAX_SMALL_MS = 60
MAX_LARGE_RATIO = 10
# git and the change tracking both read a file again while its time stamp is this recent.
SECONDS_TO_SETTLE = 2.5


def plant(top, count):
    """A repository with `count` files, a tracked key that stays readable, and an untracked secret that is masked."""
    for number in range(count):
        path = top / f"part{number // 1_000}/unit{number // 50}/file{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"value = {number}\n" * 40)
    (top / ".gitignore").write_text(".env\n")
    (top / ".env").write_text("KEY=made-up\n")
    (top / "test.pem").write_text("made-up\n")
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "gc.auto=0"]
    for arguments in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Add files"]):
        subprocess.run([*git, *arguments], cwd=top, check=True)
    time.sleep(SECONDS_TO_SETTLE)


def time_git_status(top):
    start = time.perf_counter()
    subprocess.run(["git", "status", "--porcelain"], cwd=top, stdout=subprocess.PIPE, check=True)
    return time.perf_counter() - start


async def time_command(context, delays):
    async def watch_event_loop():
        while True:
            due = time.perf_counter() + 0.01
            await anyio.sleep(0.01)
            delays.append(time.perf_counter() - due)

    async with anyio.create_task_group() as others:
        others.start_soon(watch_event_loop)
        start = time.perf_counter()
        reply = await run_command.function(context, RunCommand(command="echo >> log.txt && ! : < .env"))
        seconds = time.perf_counter() - start
        others.cancel_scope.cancel()
    if reply.summary != "exit 0":
        raise WrongAnswer(reply.text)
    return seconds


async def measure(place, count, runs):
    """Prints one row. Returns the command's median in ms, and its ratio to `git status`."""
    top = place / f"project-{count}"
    plant(top, count)
    env = dict(os.environ)
    settings = Settings.model_construct(state_dir=place / "state", cache_dir=place / "cache")
    folder = Folder.root(top, [], [settings.state_dir], env=env, state_dir=settings.state_dir)
    conversation = f"c{count:010}"
    workspace = Workspace(folder, state_dir=settings.state_dir, env=env, conversation=conversation, turn=1, parent=None)
    context = FolderContext(
        conversation=conversation,
        workspace=workspace,
        observations=Observations(),
        shell=Shell(settings, env, Cache(settings.cache_dir)),
        env=env,
        max_seconds=60,
    )
    await context.shell.require(folder)
    delays = [0.0]
    first = await time_command(context, delays) * 1000
    command = statistics.median([await time_command(context, delays) for _ in range(runs)]) * 1000
    status = statistics.median(time_git_status(top) for _ in range(runs)) * 1000
    await workspace.close()
    times = " | ".join(f"{each:.0f} ms" for each in (first, command, status, max(delays) * 1000))
    print(f"| {count:,} | {times} | {command / status:.1f}x |")
    return command, command / status


async def main(options):
    print("| Files | First command | Later commands | `git status` | Longest wait of another call | Ratio |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory(prefix="locum-bench-") as scratch:
        place = Path(scratch).resolve()
        small_ms, _ = await measure(place, options.small, options.runs)
        _, large_ratio = await measure(place, options.large, options.runs)
    return 1 if small_ms > MAX_SMALL_MS or large_ratio > MAX_LARGE_RATIO else 0


if __name__ == "__main__":
    parser = flags(__doc__)
    parser.add_argument("--small", type=positive, default=1_000, help="files in the small tree")
    parser.add_argument("--large", type=positive, default=50_000, help="files in the large tree")
    parser.add_argument("--runs", type=positive, default=15)
    sys.exit(anyio.run(main, parser.parse_args()))
