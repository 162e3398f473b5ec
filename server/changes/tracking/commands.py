"""Turns what a command did to a tree into a batch of changes."""

import os
import re
import stat
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from locum.server.changes.git import ConversationGit
from locum.server.changes.stored.change_log import Batch
from locum.server.changes.stored.storage import Storage
from locum.server.changes.stored.versions import UnsavableError
from locum.server.changes.tracking.snapshot import Difference, Snapshot
from locum.server.changes.tracking.tree import Tree, is_git_directory
from locum.server.folder.matching.path_text import folders_above

MAX_SECONDS_IN_IGNORED_FOLDERS = 1
# Nobody wants to be told that a test run has written these.
CACHE_NAME = re.compile(r"(^|/)(__pycache__|\.\w+_cache|\.hypothesis)(/|$)")


@dataclass(frozen=True)
class Span:
    """When a command ran, in nanoseconds of the clock that stamps files."""

    start: int
    end: int


def snapshot_for(tree: Tree, git: ConversationGit) -> Snapshot:
    return Snapshot(snapshot_directory(tree, git.storage), tree, git)


def snapshot_directory(tree: Tree, storage: Storage) -> Path:
    return storage.copy_snapshot if tree.is_copy else storage.folder_snapshot


def batch_of(snapshot: Snapshot, difference: Difference, names: Iterable[str]) -> Batch:
    """The changes to `names`, and the ignored files that came, went or changed."""
    batch = Batch()
    for name in names:
        try:
            batch.changes.append(snapshot.change_of(name, difference))
        except UnsavableError:
            batch.unsaved.append(name)
    for name in sorted(snapshot.ignored.keys() | difference.ignored.keys()):
        is_changed = snapshot.ignored.get(name) != difference.ignored.get(name)
        if is_changed and name not in difference.entries and not CACHE_NAME.search(name):
            batch.ignored.append(name)
    return batch


def outermost_without_caches(ignored: set[str]) -> list[str]:
    """The ignored names that are worth telling of."""
    return sorted(name for name in ignored if ignored.isdisjoint(folders_above(name)) and not CACHE_NAME.search(name))


def changed_inside(tree: Tree, ignored: Iterable[str], spans: Sequence[Span]) -> list[str]:
    """Those of the ignored folders in which something changed during a command. The search has a time limit."""
    deadline = time.monotonic() + MAX_SECONDS_IN_IGNORED_FOLDERS

    def has_changed(folder: str) -> bool:
        found = []

        def visit(name: str, status: os.stat_result) -> bool:
            is_folder = stat.S_ISDIR(status.st_mode)
            if is_folder and CACHE_NAME.search(name):
                return False
            if not is_folder and any(span.start <= status.st_ctime_ns <= span.end for span in spans):
                found.append(name)
            return is_folder and not found and time.monotonic() < deadline

        with suppress(FileNotFoundError, NotADirectoryError):
            tree.walk(visit, folder)
        return bool(found)

    return [
        name for name in ignored if not is_git_directory(name) and not CACHE_NAME.search(name) and has_changed(name)
    ]
