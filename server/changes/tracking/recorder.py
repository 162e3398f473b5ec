"""Writes changes to one log, and keeps applies and undos away while it does."""

import threading
from dataclasses import dataclass, field

from locum.bridge.errors import LocumError
from locum.bridge.system.locks import Lock
from locum.server.changes.git import ConversationGit
from locum.server.changes.stored.change_log import Batch, ChangeLog
from locum.server.changes.stored.storage import Storage
from locum.server.changes.tracking import heartbeat
from locum.server.changes.tracking.commands import Span

SECONDS_TO_WAIT_FOR_DRAFT = 2


@dataclass(eq=False)
class Recorder:
    """The writer of one log: a turn's, or a draft's."""

    git: ConversationGit
    log: ChangeLog
    prefix: str = ""
    """The way from the tree to the folder whose changes the log holds. It is empty, or ends in a slash."""
    batches: list[Batch] = field(default_factory=list)
    """What this turn has added, after what a draft held before."""
    commands: list[Span] = field(default_factory=list)
    _turn_lock: Lock | None = None
    _locking: threading.Lock = field(default_factory=threading.Lock)

    @property
    def is_draft(self) -> bool:
        return self.log.path == self.git.storage.draft_log

    @property
    def is_locked(self) -> bool:
        return self._turn_lock is not None

    def lock(self) -> None:
        """Keep applies and undos away from the conversation until `release`."""
        with self._locking:
            if not self._turn_lock:
                heartbeat.record_abandoned_if_idle(self.git)
                self._turn_lock = self._take_turn_lock()

    def _take_turn_lock(self) -> Lock:
        """A draft has one tracker at a time, since a second would take the first one's changes for old ones."""
        lock = Lock(self.git.storage.turn_lock)
        if not self.is_draft:
            lock.share()
        elif not lock.try_take(SECONDS_TO_WAIT_FOR_DRAFT):
            lock.release()
            raise LocumError("busy", "Another turn is changing this draft.", "Try again when it has ended.")
        return lock

    def release(self) -> None:
        if self._turn_lock:
            self._turn_lock.release()

    def write(self, batch: Batch, source: Storage) -> Batch:
        """Write this log's part of `batch`, whose contents are saved in `source`, and return that part."""
        part = batch.within(self.prefix)
        for change in part.changes:
            self.git.storage.contents.take_from(source.contents, change)
        if part:
            self.log.append(part)
        return part
