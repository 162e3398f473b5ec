"""The folder as one turn works in it. Every change that the turn makes passes through here."""

import logging
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import anyio
from anyio import from_thread, to_thread

from locum.bridge.errors import LocumError
from locum.bridge.system.locks import Lock, locked
from locum.bridge.wording import valid_text
from locum.server.changes.drafts import working_copy
from locum.server.changes.git import ConversationGit
from locum.server.changes.merging import patch, transaction, unfinished_edit
from locum.server.changes.merging.merge import combine
from locum.server.changes.merging.patch import ChangeSize
from locum.server.changes.merging.unfinished_edit import LogPlace
from locum.server.changes.stored import history
from locum.server.changes.stored.change_log import Batch, ChangeLog
from locum.server.changes.stored.known_files import KnownFiles
from locum.server.changes.stored.storage import Storage, writing_to_folders
from locum.server.changes.stored.versions import Change, Contents, digest_of
from locum.server.changes.tracking import expiry, heartbeat
from locum.server.changes.tracking.recorder import Recorder
from locum.server.changes.tracking.tracker import RunningCommand, Tracker
from locum.server.changes.tracking.tree import Tree
from locum.server.folder.matching.path_text import prefix_in
from locum.server.folder.paths import Folder, enter

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DraftRef:
    """Names a draft: the conversation that owns it, and that conversation's folder as the user has it."""

    conversation: str
    folder: Folder


class Workspace:
    """Records what one turn changes. `parent` is the workspace of the turn above, whose draft it shares."""

    def __init__(
        self,
        folder: Folder,
        *,
        state_dir: Path,
        env: Mapping[str, str],
        conversation: str,
        turn: int,
        parent: "Workspace | None",
        draft: DraftRef | None = None,
    ) -> None:
        if draft and parent and not parent._works_in(draft):
            parent = None  # A turn that reviews another conversation's draft shares nothing with the turn above.
        self.draft: DraftRef | None = parent.draft if parent else draft
        self.notes: list[str] = []
        """What the caller should be told, such as what cannot be undone."""
        self.size = ChangeSize()
        """That of the draft's unapplied changes, or else of the turn's. It is known after `close`."""
        self.known = KnownFiles(Storage(state_dir, conversation).known_files)
        self._parent = parent
        self._conversation = conversation
        self._bulk_lock: Lock | None = None
        self._listed_batches = 0
        self._changed_files: list[str] = []
        self._set_folder(folder)

        self._top: Folder = folder
        """The folder of the draft, or else of the topmost turn, as the user has it."""
        if parent:
            self._top = parent._top
        elif draft:
            self._top = draft.folder
        self._prefix = prefix_in(self._top.origin, folder.origin)

        storage = Storage(state_dir, self.draft.conversation if self.draft else conversation)
        self._git = ConversationGit(storage, env).working_on(self._top.origin)
        if not self.draft:
            self._recorder = Recorder(self._git, ChangeLog(storage.turn_logs / str(turn)), self._prefix)
        elif parent:
            self._recorder = parent._recorder
        else:
            self._recorder = Recorder(self._git, ChangeLog(storage.draft_log))
        self._tracker: Tracker = parent._tracker if parent else Tracker(self._top, self._recorder, turn=turn)

    @property
    def is_draft(self) -> bool:
        return self.draft is not None

    @property
    def changed_files(self) -> list[str]:
        """The files with unapplied changes in a draft, or else those that the turn has changed so far."""
        count = len(self._recorder.batches)
        if count != self._listed_batches:
            self._changed_files = [valid_text(name) for name in self._own_part().changed_files()]
            self._listed_batches = count
        return self._changed_files

    async def open(self) -> None:
        """Make the folder ready. In a draft, `folder` is the working copy from now on."""
        await to_thread.run_sync(self._open)

    async def close(self) -> None:
        """The turn has ended, and none of its calls is running."""
        try:
            if self._recorder.is_locked or self._recorder.batches:
                with anyio.CancelScope(shield=True):
                    await to_thread.run_sync(self._sum_up)
        except Exception as error:
            log.warning("Cannot sum up the changes of a turn", exc_info=True)
            self.notes.append(f"The list of changes may be incomplete. {_reason(error)}")
        finally:
            self._release()

    async def draft_patch(self) -> bytes | None:
        """The draft's unapplied changes, hidden files included, or None outside a draft."""
        return await to_thread.run_sync(self._draft_patch) if self.draft else None

    def note_read(self, path: Path, data: bytes) -> None:
        """The agent was shown a file, whose whole content was then `data`. Any thread may call this."""
        self.known.note_seen({self.folder.name_of(path): digest_of(data)})

    async def prepare_for_commands(self) -> None:
        """Do the slow part of tracking the first command now. This may be cancelled, and the turn works without it."""
        if self._tracker.git.storage.conversation == self._conversation:
            await to_thread.run_sync(self._tracker.prepare, from_thread.check_cancelled)

    @asynccontextmanager
    async def tracking_command(self) -> AsyncIterator[None]:
        """Around a shell command. Its changes are recorded however it ends."""
        command = await to_thread.run_sync(self._begin_command)
        try:
            yield
        finally:
            with anyio.CancelScope(shield=True):
                await to_thread.run_sync(self._end_command, command)

    @contextmanager
    def editing(self) -> Iterator[Contents]:
        """Around an edit tool's work, in a worker thread. Yields the place to save what the edit replaces."""
        self._lock_recorders()
        with self._tracker.editing(), writing_to_folders(self._git.storage.state_dir):
            from_thread.check_cancelled()
            unfinished_edit.recover(self._git.storage.state_dir)
            yield self._tracker.git.storage.contents

    @contextmanager
    def recording(self, changes: list[Change]) -> Iterator[None]:
        """Within `editing`, around the writing of `changes`, which are named from this turn's folder."""
        self.folder.before_edit(*(self.folder.path / change.name for change in changes))
        batch = Batch([Change(self._prefix + change.name, change.before, change.after) for change in changes])
        recorders = self._recorders()
        logs = [LogPlace(each.git.storage.conversation, str(each.log.path), each.prefix) for each in recorders]
        state_dir = self._git.storage.state_dir
        with (
            unfinished_edit.noted(state_dir, root=self._tracker.tree.path, changes=batch.changes, logs=logs),
            self._tracker.recording(batch.changes, recorders),
        ):
            yield
        for workspace in self._with_ancestors():
            workspace.known.note_edits(batch.within(workspace._prefix).changes)

    def _works_in(self, draft: DraftRef) -> bool:
        return self.draft is not None and self.draft.conversation == draft.conversation

    def _set_folder(self, folder: Folder) -> None:
        self.folder = folder.exempting(partial(self.known.is_own_work, folder.path))

    def _with_ancestors(self) -> list["Workspace"]:
        return [self, *self._parent._with_ancestors()] if self._parent else [self]

    def _recorders(self) -> list[Recorder]:
        return list(dict.fromkeys(workspace._recorder for workspace in self._with_ancestors()))

    def _lock_recorders(self) -> None:
        for recorder in self._recorders():
            recorder.lock()

    def _own_part(self) -> Batch:
        batch = Batch.joined(self._recorder.batches)
        return batch.within(self._prefix) if self.draft else batch

    def _open(self) -> None:
        storage = self._git.storage
        if not self._parent:
            transaction.recover_all(storage.state_dir, self._git.env)
            expiry.expire_if_due(storage.state_dir, self._git.env)
        if not self.draft:
            return
        if not self._parent:
            self._open_draft()
        copy = self._top.copy_at(Path(self._tracker.tree.path))
        self._set_folder(enter([copy], f"./{self._prefix}"))

    def _open_draft(self) -> None:
        storage = self._git.storage
        self._bulk_lock = storage.use_bulk()
        heartbeat.record_abandoned_if_idle(self._git)
        with locked(storage.update_lock):
            unapplied = history.unapplied(storage)
            if not working_copy.is_built(self._tracker.tree, storage):
                self.notes += working_copy.build(
                    Tree.of(self._top),
                    self._git,
                    changes=unapplied.changes,
                    check_cancelled=from_thread.check_cancelled,
                )
        if unapplied:
            self._recorder.batches.append(unapplied)

    def _draft_patch(self) -> bytes:
        changes = history.unapplied(self._git.storage).within(self._prefix).changes
        return patch.patch_to_read(combine(changes, self._git), self._git)

    def _begin_command(self) -> RunningCommand | None:
        self._lock_recorders()
        self.folder.before_command()
        try:
            return self._tracker.begin_command(self._recorders())
        except BaseException:
            self.folder.after_command()
            raise

    def _end_command(self, command: RunningCommand | None) -> None:
        try:
            if command:
                self._record_command(command)
        finally:
            self.folder.after_command()

    def _record_command(self, command: RunningCommand) -> None:
        try:
            span = self._tracker.end_command(command)
        except (OSError, LocumError):
            # The command's result matters more. Recording is tried again before the next one, and at the end.
            log.warning("Cannot record a command's changes yet", exc_info=True)
            return
        for workspace in self._with_ancestors():
            prefix = workspace._prefix
            created = [name.removeprefix(prefix) for name in command.created if name.startswith(prefix)]
            workspace.known.note_command(created, span.start, span.end)

    def _sum_up(self) -> None:
        try:
            if self._recorder.is_locked:
                self._tracker.finish(self._recorder)
        finally:
            batch = self._own_part()
            self.notes += batch.notes(is_draft=self.is_draft)
            self.size = ChangeSize(files=len(batch.changed_files()))
        lines = patch.measure(combine(batch.changes, self._git), self._git)
        self.size = ChangeSize(self.size.files, lines.added, lines.removed)

    def _release(self) -> None:
        if not self._parent:
            self._tracker.release()
        if not self._parent or self._recorder is not self._parent._recorder:
            self._recorder.release()
        if self._bulk_lock:
            self._bulk_lock.release()


def _reason(error: Exception) -> str:
    return error.cause if isinstance(error, LocumError) else f"{error}."
