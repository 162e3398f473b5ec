"""Records every change that a turn, and the turns beneath it, make to one tree. It blocks, so it runs in a thread."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from locum.bridge.errors import LocumError
from locum.bridge.system import files
from locum.bridge.system.locks import Lock, locked
from locum.server.changes.stored.change_log import Batch
from locum.server.changes.stored.versions import Change, UnsavableError, is_folder
from locum.server.changes.tracking import commands, expiry, heartbeat
from locum.server.changes.tracking.commands import Span
from locum.server.changes.tracking.heartbeat import Heartbeat
from locum.server.changes.tracking.ignore_rules import IgnoreRules
from locum.server.changes.tracking.recorder import Recorder
from locum.server.changes.tracking.snapshot import Snapshot, TooManyFilesError
from locum.server.changes.tracking.tree import Tree
from locum.server.folder.paths import Folder


@dataclass(eq=False)
class RunningCommand:
    """A command, and the recorders of its turn and of the turns above it."""

    recorders: Sequence[Recorder]
    start: int
    created: list[str] = field(default_factory=list)


class Tracker:
    """Shared by a turn and all beneath it, so that each change is recorded once, whoever else is at work."""

    def __init__(self, folder: Folder, recorder: Recorder, *, turn: int) -> None:
        """`folder` and `recorder` are those of the topmost turn. Nothing is read until the first change."""
        self.git = recorder.git
        self._folder = folder
        self._recorder = recorder
        self._heartbeat_path = self.git.storage.running_commands / str(turn)
        self._running: list[RunningCommand] = []
        self._heartbeat: Heartbeat | None = None
        self._bulk_lock: Lock | None = None
        self._untracked_reason = ""
        self._preparing = threading.Lock()
        self._has_begun_command = False

    @cached_property
    def tree(self) -> Tree:
        original = Tree.of(self._folder)
        return original.copied_to(self.git.storage.copy) if self._recorder.is_draft else original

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
    def recording(self, changes: list[Change], recorders: Sequence[Recorder]) -> Iterator[None]:
        """Around the writing of `changes`. They are logged first, so that a kill cannot leave them unrecorded."""
        batch = self._without_ignored(changes)
        ends = [recorder.log.end() for recorder in recorders]
        try:
            parts = [recorder.write(batch, self.git.storage) for recorder in recorders]
            yield
        except BaseException:
            for recorder, end in zip(recorders, ends, strict=True):
                recorder.log.cut_back(end)
            self._add(Batch([change for change in batch.changes if self._has_happened(change)]), recorders)
            raise
        for recorder, part in zip(recorders, parts, strict=True):
            recorder.batches.append(part)
        if self._running:
            self._snapshot.accept(change.name for change in batch.changes)

    def prepare(self, check_cancelled: Callable[[], None]) -> None:
        """Take or read the snapshot ahead of the first command. One turn of a conversation at a time may do this.

        The command still brings the snapshot up to date, so nothing that happens in between counts as its work.
        """
        storage = self.git.storage
        with self._preparing:
            if self._has_begun_command:
                return
            in_use = storage.use_bulk()
            try:
                if not commands.snapshot_directory(self.tree, storage).exists():
                    self._take_snapshot_ahead(check_cancelled)
                self._snapshot.load(check_cancelled)
            finally:
                in_use.release()

    def begin_command(self, recorders: Sequence[Recorder]) -> RunningCommand | None:
        """Returns None if the command may run although its changes cannot be recorded."""
        with self._preparing:
            self._has_begun_command = True
        with locked(self.git.storage.update_lock):
            if self._running:
                self._record_commands_so_far()
            elif not self._try_to_catch_up():
                self._add(Batch(untracked_reason=self._untracked_reason), recorders)
                return None
            else:
                self._heartbeat = Heartbeat(
                    self._heartbeat_path, tree=self.tree, change_log=self._recorder.log, ignored=self._snapshot.ignored
                )
            assert self._heartbeat
            command = RunningCommand(recorders, self._heartbeat.now())
            self._running.append(command)
            return command

    def end_command(self, command: RunningCommand) -> Span:
        """If this fails, the heartbeat's file stays, and the command's changes are recorded later."""
        with locked(self.git.storage.update_lock):
            assert self._heartbeat
            is_last = self._running == [command]
            try:
                span = Span(command.start, self._heartbeat.now())
                if is_last:
                    self._heartbeat.stop()
                self._record_commands_so_far()
            finally:
                self._running.remove(command)
            if is_last:
                self._heartbeat_path.unlink()
            for recorder in command.recorders:
                recorder.commands.append(span)
            return span

    def finish(self, recorder: Recorder) -> None:
        """A turn has ended. What is too slow to look for after each command is looked for now."""
        with locked(self.git.storage.update_lock):
            if recorder is self._recorder:
                self._record_late()
            named = {recorder.prefix + name for batch in recorder.batches for name in batch.ignored}
            unnamed = [name for name in self._snapshot.ignored if name not in named]
            if recorder.commands:
                self._add(Batch(ignored=commands.changed_inside(self.tree, unnamed, recorder.commands)), [recorder])

    def release(self) -> None:
        with suppress(AttributeError):
            del self._snapshot  # It is large, and an ended turn stays in memory until a full collection.
        if self._bulk_lock:
            self._bulk_lock.release()

    def _take_snapshot_ahead(self, check_cancelled: Callable[[], None]) -> None:
        """It is taken in a directory of its own, since edits would otherwise wait for the update lock."""
        storage = self.git.storage
        directory = commands.snapshot_directory(self.tree, storage)
        files.remove_tree(storage.unfinished_snapshot)
        try:
            files.make_private(storage.unfinished_snapshot)
            snapshot = Snapshot(storage.unfinished_snapshot, self.tree, self.git, check_cancelled=check_cancelled)
            snapshot.update(snapshot.compare(keep=(), still_ignored=()))
            with locked(storage.update_lock):
                if not directory.exists():
                    storage.unfinished_snapshot.rename(directory)
        finally:
            files.remove_tree(storage.unfinished_snapshot)
        expiry.expire_in_background(storage.state_dir, self.git.env)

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
        if not self._running and self._heartbeat_path.exists():
            self._recorder.batches.append(heartbeat.record_late(self._heartbeat_path, self.git))

    def _record_commands_so_far(self) -> None:
        difference = self._snapshot.compare(keep=self._changed_names(), still_ignored=self._snapshot.ignored)
        batch = commands.batch_of(self._snapshot, difference, difference.changed)
        self._add(batch, list(dict.fromkeys(recorder for command in self._running for recorder in command.recorders)))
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
        return {change.name for batch in self._recorder.batches for change in batch.changes}

    def _add(self, batch: Batch, recorders: Sequence[Recorder]) -> None:
        if batch:
            for recorder in recorders:
                recorder.batches.append(recorder.write(batch, self.git.storage))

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
