"""Turns what a command did to a tree into a batch of changes, also after the server was killed while it ran."""

import json
import os
import re
import stat
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from locum.bridge.system import files
from locum.bridge.system.files import list_directory
from locum.bridge.system.locks import locked, locked_if_free
from locum.server.changes.git import LocalGit
from locum.server.changes.stored.change_log import Batch, ChangeLog
from locum.server.changes.stored.storage import Storage
from locum.server.changes.stored.versions import UnsavableError
from locum.server.changes.tracking.snapshot import Difference, Snapshot
from locum.server.changes.tracking.tree import Tree, is_git_directory
from locum.server.folder.matching.path_text import folders_above

HEARTBEAT_SECONDS = 0.05
# A command outlives the last heartbeat of a killed server by a moment.
GRACE_NANOSECONDS = 250_000_000
MAX_SECONDS_IN_IGNORED_FOLDERS = 1
# Nobody wants to be told that a test run has written these.
CACHE_NAME = re.compile(r"(^|/)(__pycache__|\.\w+_cache|\.hypothesis)(/|$)")


@dataclass(frozen=True)
class Span:
    """When a command ran, in nanoseconds of the clock that stamps files."""

    start: int
    end: int


def snapshot_for(tree: Tree, git: LocalGit) -> Snapshot:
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


class Marker:
    """A file that says that a command's changes are not recorded yet. Its time says until when the command ran."""

    def __init__(self, path: Path, *, tree: Tree, change_log: ChangeLog, ignored: Mapping[str, int]) -> None:
        self.path = path
        record = {"tree": asdict(tree), "log": str(change_log.path), "ignored": ignored}
        files.write_private(path, json.dumps(record))
        self._stopped = threading.Event()
        threading.Thread(target=self._beat, name="command-heartbeat", daemon=True).start()

    def now(self) -> int:
        os.utime(self.path)
        return self.path.stat().st_mtime_ns

    def stop(self) -> None:
        self._stopped.set()

    def _beat(self) -> None:
        while not self._stopped.wait(HEARTBEAT_SECONDS):
            with suppress(OSError):
                os.utime(self.path)


def record_late(marker: Path, git: LocalGit) -> Batch:
    """Record the changes of the command that left `marker`. What was changed after it had ended is not its work."""
    record = json.loads(marker.read_bytes())
    tree = Tree(**record["tree"])
    ended = marker.stat().st_mtime_ns + GRACE_NANOSECONDS
    batch = Batch()
    if os.path.isdir(tree.path):
        snapshot = snapshot_for(tree, git.working_on(tree.origin))
        snapshot.ignored = record["ignored"]
        difference = snapshot.compare(keep=(), still_ignored=snapshot.ignored)
        names = [name for name in difference.changed if tree.is_copy or _is_no_later(Path(tree.path, name), ended)]
        batch = batch_of(snapshot, difference, names)
        ChangeLog(Path(record["log"])).append(batch)
        snapshot.update(difference)
    marker.unlink()
    return batch


def record_abandoned(git: LocalGit) -> None:
    """Record the commands of killed servers. The caller has taken the conversation's turn lock."""
    for marker in list_directory(git.storage.running_commands):
        with locked(git.storage.update_lock):
            if marker.name.isdigit():
                record_late(marker, git)
            else:
                marker.unlink(missing_ok=True)  # The kill came while it was being written, before its command.


def record_abandoned_if_idle(git: LocalGit) -> None:
    """Like `record_abandoned`, but does nothing while a turn is changing files, as the markers may be its own."""
    if list_directory(git.storage.running_commands):
        with locked_if_free(git.storage.turn_lock) as is_idle:
            if is_idle:
                record_abandoned(git)


def _is_no_later(path: Path, moment: int) -> bool:
    """A deletion has no time of its own, and so counts as the command's: undoing one destroys nothing."""
    try:
        status = path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return True
    return status.st_ctime_ns <= moment
