"""Records every change that a turn, and the turns beneath it, make to one tree. It blocks, so it runs in a thread."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from locum.bridge.errors import LocumError
from locum.bridge.system.locks import Lock, locked
from locum.server.changes.git import LocalGit
from locum.server.changes.stored.change_log import Batch, ChangeLog
from locum.server.changes.stored.storage import Storage
from locum.server.changes.stored.versions import Change, UnsavableError, is_folder
from locum.server.changes.tracking import commands, expiry
from locum.server.changes.tracking.commands import Marker, Span
from locum.server.changes.tracking.snapshot import Snapshot, TooManyFilesError
from locum.server.changes.tracking.tree import IgnoreRules, Tree
from locum.server.folder.paths import Folder

SECONDS_TO_WAIT_FOR_DRAFT = 2


@dataclass(eq=False)
class Record:
    """One log that changes go to: a turn's, or a draft's."""

    git: LocalGit
    log: ChangeLog
    prefix: str = ""
    """The way from the tree to the folder whose changes the log holds. It is empty, or ends in a slash."""
    batches: list[Batch] = field(default_factory=list)
    """What this turn has added, after what a draft held before."""
    commands: list[Span] = field(default_factory=list)
    _turn_lock: Lock | None = None
    _holding: threading.Lock = field(default_factory=threading.Lock)

    @property
    def is_draft(self) -> bool:
        return self.log.path == self.git.storage.draft_log

    @property
    def is_held(self) -> bool:
        return self._turn_lock is not None

    def hold(self) -> None:
        """Keep applies and undos away from the conversation until `release`."""
        with self._holding:
            if not self._turn_lock:
                commands.record_abandoned_if_idle(self.git)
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


@dataclass(eq=False)
class RunningCommand:
    """A command, and the records of its turn and of the turns above it."""

    records: Sequence[Record]
    start: int
    created: list[str] = field(default_factory=list)


class Tracker:
    """Shared by a turn and all beneath it, so that each change is recorded once, whoever else is at work."""

    def __init__(self, folder: Folder, record: Record, *, turn: int) -> None:
        """`folder` and `record` are those of the topmost turn. Nothing is read until the first change."""
        self.git = record.git
        self._folder = folder
        self._record = record
        self._marker_path = self.git.storage.running_commands / str(turn)
        self._running: list[RunningCommand] = []
        self._marker: Marker | None = None
        self._bulk_lock: Lock | None = None
        self._untracked_reason = ""

    @cached_property
    def tree(self) -> Tree:
        original = Tree.of(self._folder)
        return original.copied_to(self.git.storage.copy) if self._record.is_draft else original

    @cached_property
    def _snapshot(self) -> Snapshot:
        return commands.snapshot_for(self.tree, self.git)

    @contextmanager
    def editing(self) -> Iterator[None]:
        """Around an edit tool's work, from reading the file to `recording` its change."""
        with locked(self.git.storage.update_lock):
            if self._running:
                self._record_commands_so_far()
            yield

    @contextmanager
    def recording(self, changes: list[Change], records: Sequence[Record]) -> Iterator[None]:
        """Around the writing of `changes`. They are logged first, so that a kill cannot leave them unrecorded."""
        batch = self._without_ignored(changes)
        ends = [record.log.end() for record in records]
        try:
            parts = [record.write(batch, self.git.storage) for record in records]
            yield
        except BaseException:
            for record, end in zip(records, ends, strict=True):
                record.log.cut_back(end)
            self._add(Batch([change for change in batch.changes if self._has_happened(change)]), records)
            raise
        for record, part in zip(records, parts, strict=True):
            record.batches.append(part)
        if self._running:
            self._snapshot.accept(change.name for change in batch.changes)

    def begin_command(self, records: Sequence[Record]) -> RunningCommand | None:
        """Returns None if the command may run although its changes cannot be recorded."""
        with locked(self.git.storage.update_lock):
            if self._running:
                self._record_commands_so_far()
            elif not self._try_to_catch_up():
                self._add(Batch(untracked_reason=self._untracked_reason), records)
                return None
            else:
                self._marker = Marker(
                    self._marker_path, tree=self.tree, change_log=self._record.log, ignored=self._snapshot.ignored
                )
            assert self._marker
            command = RunningCommand(records, self._marker.now())
            self._running.append(command)
            return command

    def end_command(self, command: RunningCommand) -> Span:
        """If this fails, the marker stays, and the command's changes are recorded later."""
        with locked(self.git.storage.update_lock):
            assert self._marker
            is_last = self._running == [command]
            try:
                span = Span(command.start, self._marker.now())
                if is_last:
                    self._marker.stop()
                self._record_commands_so_far()
            finally:
                self._running.remove(command)
            if is_last:
                self._marker_path.unlink()
            for record in command.records:
                record.commands.append(span)
            return span

    def finish(self, record: Record) -> None:
        """A turn has ended. What is too slow to look for after each command is looked for now."""
        with locked(self.git.storage.update_lock):
            if record is self._record:
                self._record_late()
            named = {record.prefix + name for batch in record.batches for name in batch.ignored}
            unnamed = [name for name in self._snapshot.ignored if name not in named]
            if record.commands:
                self._add(Batch(ignored=commands.changed_inside(self.tree, unnamed, record.commands)), [record])

    def release(self) -> None:
        if self._bulk_lock:
            self._bulk_lock.release()

    def _try_to_catch_up(self) -> bool:
        """Returns False if the user's folder has too many files. They are counted only once in a turn."""
        if not self._untracked_reason:
            try:
                self._catch_up()
            except TooManyFilesError as error:
                if self.tree.is_copy:
                    raise
                self._untracked_reason = error.cause
        return not self._untracked_reason

    def _catch_up(self) -> None:
        """Bring the snapshot up to date without recording anything, since no command has made these changes."""
        storage = self.git.storage
        self._record_late()
        directory = commands.snapshot_directory(self.tree, storage)
        if not self._bulk_lock:
            self._bulk_lock = storage.use_bulk()
            if self._snapshot.is_overgrown:
                storage.discard(directory)
        is_new = not directory.exists()
        self._snapshot.update(self._snapshot.compare(keep=self._changed_names(), still_ignored=self._still_ignored()))
        if is_new:
            expiry.expire_in_background(storage.state_dir, self.git.env)

    def _record_late(self) -> None:
        if not self._running and self._marker_path.exists():
            self._record.batches.append(commands.record_late(self._marker_path, self.git))

    def _record_commands_so_far(self) -> None:
        difference = self._snapshot.compare(keep=self._changed_names(), still_ignored=self._snapshot.ignored)
        batch = commands.batch_of(self._snapshot, difference, difference.changed)
        self._add(batch, list(dict.fromkeys(record for command in self._running for record in command.records)))
        created = [change.name for change in batch.changes if change.before is None and not is_folder(change.after)]
        created += [name for name in difference.ignored if name not in self._snapshot.ignored]
        for command in self._running:
            command.created += created
        self._snapshot.update(difference)

    def _still_ignored(self) -> set[str]:
        """Git is asked again only if a name is new, or if the turn has changed the rules."""
        if any(name.endswith(".gitignore") for name in self._changed_names()):
            return set()
        return set(self._snapshot.ignored)

    def _changed_names(self) -> set[str]:
        return {change.name for batch in self._record.batches for change in batch.changes}

    def _add(self, batch: Batch, records: Sequence[Record]) -> None:
        if batch:
            for record in records:
                record.batches.append(record.write(batch, self.git.storage))

    def _without_ignored(self, changes: list[Change]) -> Batch:
        """A draft only names its changes to ignored files. In the folder itself, an edit can always be undone."""
        if not self.tree.is_copy:
            return Batch(changes)
        logged = self._changed_names()
        spellings = {change.name: _spelled_for_git(change) for change in changes if change.name not in logged}
        found = IgnoreRules(self.tree, self.git).among(list(spellings.values()))
        ignored = {name for name, spelling in spellings.items() if spelling in found}
        return Batch(
            changes=[change for change in changes if change.name not in ignored],
            ignored=commands.outermost_without_caches(ignored),
        )

    def _has_happened(self, change: Change) -> bool:
        with suppress(OSError, UnsavableError, LocumError):
            return self.git.storage.contents.capture(Path(self.tree.path, change.name)) == change.after
        return False


def _spelled_for_git(change: Change) -> str:
    return f"{change.name}/" if is_folder(change.before or change.after) else change.name
