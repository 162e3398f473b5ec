"""Marks a command as running, so that its changes can still be recorded after its server is killed."""

import json
import os
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from locum.bridge.system import files
from locum.bridge.system.files import list_directory
from locum.bridge.system.locks import locked, locked_if_free
from locum.server.changes.git import ConversationGit
from locum.server.changes.stored.change_log import Batch, ChangeLog
from locum.server.changes.tracking.commands import batch_of, snapshot_for
from locum.server.changes.tracking.tree import Tree

HEARTBEAT_SECONDS = 0.05
# A command outlives the last heartbeat of a killed server by a moment.
GRACE_NANOSECONDS = 250_000_000


class Heartbeat:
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


def record_late(heartbeat_file: Path, git: ConversationGit) -> Batch:
    """Record the changes of the command that left a heartbeat file, but none that came after it had ended."""
    record = json.loads(heartbeat_file.read_bytes())
    tree = Tree(**record["tree"])
    ended = heartbeat_file.stat().st_mtime_ns + GRACE_NANOSECONDS
    batch = Batch()
    if os.path.isdir(tree.path):
        snapshot = snapshot_for(tree, git.working_on(tree.origin))
        snapshot.ignored = record["ignored"]
        difference = snapshot.compare(keep=(), still_ignored=snapshot.ignored)
        names = difference.changed
        if not tree.is_copy:
            names = [name for name in names if _is_no_later(Path(tree.path, name), ended)]
        batch = batch_of(snapshot, difference, names)
        ChangeLog(Path(record["log"])).append(batch)
        snapshot.update(difference)
    heartbeat_file.unlink()
    return batch


def record_abandoned(git: ConversationGit) -> None:
    """Record the commands of killed servers. The caller has taken the conversation's turn lock."""
    for heartbeat_file in list_directory(git.storage.running_commands):
        with locked(git.storage.update_lock):
            if heartbeat_file.name.isdigit():
                record_late(heartbeat_file, git)
            else:
                heartbeat_file.unlink(missing_ok=True)  # The kill came while it was being written, before its command.


def record_abandoned_if_idle(git: ConversationGit) -> None:
    """Like `record_abandoned`, but does nothing while a turn is changing files, as the heartbeats may be its own."""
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
