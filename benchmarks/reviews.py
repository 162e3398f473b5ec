"""Times diffs and history against git, and the first prompt's facts, on 50,000 files and 10,000 commits.

Exits 1 if a first page takes over three times as long as git, or the facts take over 20 ms.
"""

import os
import random
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from itertools import count
from pathlib import Path

import anyio
from anyio import to_thread
from common import Report, flags, positive, require, timed

from locum.server.folder.overview import overview
from locum.server.folder.paths import Folder
from locum.server.folder.review import changes, history

FILES = 50_000
COMMITS = 10_000
MAX_RATIO = 3
MAX_OVERVIEW_MS = 20
DATES = count(1_700_000_000, 600)
OFTEN_CHANGED = "part0/unit0/file0.py"


def diff(base):
    return lambda folder, env: changes.show(folder, env, base=base, path="", first=1).text


def log(path="", line=0):
    return partial(history.show, path=path, line=line, count=0)


# Our call, the git commands that tell the same, and words that our page must hold.
CASES = {
    "uncommitted work": (diff(""), ["diff HEAD", "ls-files --others --exclude-standard"], "3 files"),
    "a branch": (
        diff("main"),
        ["diff --merge-base main", "ls-files --others --exclude-standard", "log main.."],
        "5 commits",
    ),
    "staged work": (diff("staged"), ["diff --cached"], "1 file"),
    "one commit": (diff("HEAD^!"), ["show HEAD"], "Topic 4"),
    "1,000 commits": (diff("main~1000..main"), ["diff main~1000..main"], "of 1,000 commits"),
    "the log": (log(), ["log -30"], "Topic 4"),
    "a file's log": (log(OFTEN_CHANGED), [f"log -30 --follow -- {OFTEN_CHANGED}"], "Change 9900"),
    "one line's commit": (log(OFTEN_CHANGED, 1), [f"blame -L1,1 -- {OFTEN_CHANGED}"], "Change 9900"),
}


def name_of(number):
    return f"part{number // 1_000}/unit{number // 50}/file{number}.py"


def commit(branch, subject, numbers, start=""):
    """One commit in the format of `git fast-import`, which rewrites the first line of some files."""
    lines = [f"commit refs/heads/{branch}", f"committer Test <test@example.com> {next(DATES)} +0000"]
    lines += ["data <<END", subject, "END", *([f"from {start}"] if start else [])]
    for number in numbers:
        lines += [f"M 100644 inline {name_of(number)}", "data <<END", f"# {subject}"]
        lines += [*(f"value_{row} = {number}" for row in range(20)), "END"]
    return "\n".join(lines) + "\n\n"


def plant(top, git):
    """`topic` has five commits and some uncommitted work, and `main` has moved on since it began."""
    chance = random.Random(0)
    stream = [commit("main", "Start", range(FILES))]
    for number in range(1, COMMITS):
        stream.append(commit("main", f"Change {number}", [chance.randrange(1, FILES) if number % 100 else 0]))
        if number == COMMITS - 50:
            stream.append(commit("topic", "Topic 0", [1], start="refs/heads/main"))
    stream += [commit("topic", f"Topic {number}", [number * 1_000]) for number in range(1, 5)]
    git("init -qb main")
    git("fast-import --quiet", input="".join(stream).encode())
    git("checkout -q topic")
    for name in (name_of(7), name_of(8), "new.py"):
        (top / name).write_text("changed = True\n")
    git(f"add {name_of(7)}")


async def main(top, runs):
    env = {"PATH": os.environ["PATH"], "HOME": str(top.parent)}

    def git(*commands, **options):
        for command in commands:
            subprocess.run(["git", *command.split()], cwd=top, env=env, check=True, stdout=subprocess.PIPE, **options)

    report = Report()
    plant(top, git)
    # Git reads a file again and again for as long as it is no older than the index.
    await anyio.sleep(1)
    await to_thread.run_sync(git, "status")
    folder = Folder.root(top, [], [], env=env)

    overviews = [(await timed(overview(folder, env, "mention")))[0] * 1000 for _ in range(runs)]
    rows = []
    for name, (ours, theirs, words) in CASES.items():
        plain = []
        tool = []
        for _ in range(runs):
            plain.append((await timed(to_thread.run_sync(git, *theirs)))[0] * 1000)
            seconds, page = await timed(to_thread.run_sync(ours, folder, env))
            require(words in page, page)
            tool.append(seconds * 1000)
        ratio = statistics.median(tool) / statistics.median(plain)
        verdict = report.check(ratio <= MAX_RATIO, f"{name} took {ratio:.1f} times as long as git")
        rows.append([name, *(f"{statistics.median(each):.0f} ms" for each in (plain, tool)), f"{ratio:.1f}x", verdict])
    report.table(["First page of", "git", "Locum", "Ratio", f"At most {MAX_RATIO}x"], rows)

    verdict = report.check(overviews[0] <= MAX_OVERVIEW_MS, f"the first prompt's facts took {overviews[0]:.0f} ms")
    row = [f"{overviews[0]:.0f} ms", f"{statistics.median(overviews):.0f} ms", verdict]
    report.table(["The first prompt's facts, the first time", "Median", f"At most {MAX_OVERVIEW_MS} ms"], [row])
    return report.status()


if __name__ == "__main__":
    parser = flags(__doc__)
    parser.add_argument("--runs", type=positive, default=9, help="how often each case is timed")
    runs = parser.parse_args().runs
    with tempfile.TemporaryDirectory(prefix="locum-bench-") as scratch:
        project = Path(scratch, "project")
        project.mkdir()
        sys.exit(anyio.run(main, project, runs))
