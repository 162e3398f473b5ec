"""Times a draft against `git worktree add`, the tracking of a command against `git status`, and diff, apply and undo.

Exits 1 if a draft takes over 1.5 times as long as the worktree, or if tracking takes over 60 ms in the small tree,
or over ten times as long as `git status` in the large one. benchmarks/commands.py adds the sandbox's share.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import anyio
from commands import MAX_LARGE_RATIO, MAX_SMALL_MS, plant, time_git_status
from common import Report, flags, positive, require

from locum.server.changes.conversation import ConversationChanges, forget
from locum.server.changes.workspace import DraftRef, Workspace
from locum.server.folder.paths import Folder

MAX_DRAFT_RATIO = 1.5
CHANGED_FILES = 20
COMMANDS = 9


class Project:
    """A repository, and how late the event loop was for other work during each timing in it."""

    def __init__(self, place, count):
        self.top = place / f"project-{count}"
        plant(self.top, count)
        self.state = place / "state"
        self.folder = Folder.root(self.top, [], [self.state], env=os.environ, state_dir=self.state)
        self.delays = [0.0]

    def workspace(self, conversation, *, draft):
        return Workspace(
            self.folder,
            state_dir=self.state,
            env=os.environ,
            conversation=conversation,
            turn=1,
            parent=None,
            draft=DraftRef(conversation, self.folder) if draft else None,
        )

    async def timed(self, work):
        """The milliseconds that an awaitable takes, and what it gives."""
        async with anyio.create_task_group() as others:
            others.start_soon(self._watch_event_loop)
            start = time.perf_counter()
            result = await work
            milliseconds = (time.perf_counter() - start) * 1000
            others.cancel_scope.cancel()
        return milliseconds, result

    async def _watch_event_loop(self):
        while True:
            due = time.perf_counter() + 0.01
            await anyio.sleep(0.01)
            self.delays.append(time.perf_counter() - due)


def time_worktree(project):
    target = project.top.with_name("worktree")
    start = time.perf_counter()
    subprocess.run(["git", "worktree", "add", "-q", "--detach", target], cwd=project.top, check=True)
    milliseconds = (time.perf_counter() - start) * 1000
    shutil.rmtree(target)
    subprocess.run(["git", "worktree", "prune"], cwd=project.top, check=True)
    return milliseconds


async def time_draft(project):
    workspace = project.workspace("draft", draft=True)
    milliseconds, _ = await project.timed(workspace.open())
    copied, original = (len(list(top.rglob("*.py"))) for top in (workspace.folder.path, project.top))
    require(copied == original, "The draft lacks files.")
    await workspace.close()
    await forget(project.state, ["draft"])
    return milliseconds


async def change_files(workspace, count):
    """Stands for a command, without the cost of a process."""
    async with workspace.tracking_command():
        for number in range(count):
            with (workspace.folder.path / f"part0/unit0/file{number}.py").open("a") as file:
                file.write("more = 1\n")


async def time_tracking(project):
    """The milliseconds that tracking adds to a conversation's first command, and to a later one."""
    workspace = project.workspace("tracked", draft=False)
    await workspace.open()
    first, *later = [(await project.timed(change_files(workspace, 1)))[0] for _ in range(COMMANDS + 1)]
    await workspace.close()
    require(workspace.size.added == COMMANDS + 1, "A command's change was missed.")
    await forget(project.state, ["tracked"])
    return first, statistics.median(later)


async def time_review(project):
    """The milliseconds of a diff, an apply and an undo."""
    workspace = project.workspace("reviewed", draft=True)
    await workspace.open()
    await change_files(workspace, CHANGED_FILES)
    await workspace.close()
    changes = ConversationChanges(project.folder, state_dir=project.state, env=os.environ, conversation="reviewed")
    diff_ms, patch = await project.timed(changes.diff())
    apply_ms, applied = await project.timed(changes.apply())
    undo_ms, undone = await project.timed(changes.undo())
    counts = {patch.count(b"\n+more"), len(applied.files), len(undone.files)}
    require(counts == {CHANGED_FILES}, "The diff, the apply or the undo missed a file.")
    await forget(project.state, ["reviewed"])
    return diff_ms, apply_ms, undo_ms


async def measure(project, runs):
    """Milliseconds, by the name of their row."""
    pairs = [(time_worktree(project), await time_draft(project)) for _ in range(runs)]
    worktree, draft = (statistics.median(times) for times in zip(*pairs, strict=True))
    status = statistics.median(time_git_status(project.top) for _ in range(COMMANDS)) * 1000
    first, later = await time_tracking(project)
    diff, apply, undo = await time_review(project)
    return {
        "A draft": draft,
        "`git worktree add`": worktree,
        "Tracking the first command": first,
        "Tracking a later command": later,
        "`git status`": status,
        f"Diff of {CHANGED_FILES} files": diff,
        "Apply": apply,
        "Undo": undo,
        "Longest wait of another call": max(project.delays) * 1000,
    }


async def main(options):
    report = Report()
    with tempfile.TemporaryDirectory(prefix="locum-bench-") as scratch:
        place = Path(scratch).resolve()
        small = await measure(Project(place, options.small), options.runs)
        large = await measure(Project(place, options.large), options.runs)
    report.table(
        ["", f"{options.small:,} files", f"{options.large:,} files"],
        [[name, f"{small[name]:,.0f} ms", f"{large[name]:,.0f} ms"] for name in small],
    )
    for times in (small, large):
        ratio = times["A draft"] / times["`git worktree add`"]
        report.check(ratio <= MAX_DRAFT_RATIO, f"A draft takes {ratio:.1f} times as long as a worktree.")
    report.check(small["Tracking a later command"] <= MAX_SMALL_MS, "Tracking is too slow in the small tree.")
    ratio = large["Tracking a later command"] / large["`git status`"]
    report.check(ratio <= MAX_LARGE_RATIO, f"Tracking takes {ratio:.1f} times as long as `git status`.")
    return report.status()


if __name__ == "__main__":
    parser = flags(__doc__)
    parser.add_argument("--small", type=positive, default=1_000, help="files in the small tree, at least 20")
    parser.add_argument("--large", type=positive, default=50_000, help="files in the large tree")
    parser.add_argument("--runs", type=positive, default=5, help="drafts and worktrees to make of each tree")
    sys.exit(anyio.run(main, parser.parse_args()))
