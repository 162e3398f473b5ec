"""A conversation's changes outside its turns: showing, applying, undoing and forgetting them."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal, TypeVar

from anyio import to_thread

from locum.bridge.errors import LocumError, disk_error
from locum.bridge.system.files import list_directory, remove_tree
from locum.bridge.system.locks import locked_if_free
from locum.bridge.wording import some_files, valid_text
from locum.server.changes.git import ConversationGit
from locum.server.changes.merging import patch, transaction, unfinished_edit
from locum.server.changes.merging.merge import combine
from locum.server.changes.merging.patch import ChangeSize
from locum.server.changes.merging.plan import WritePlan, passes_only_folders, plan
from locum.server.changes.stored import history
from locum.server.changes.stored.change_log import Batch, ChangeLog
from locum.server.changes.stored.history import Done, DraftPosition, History, Undone
from locum.server.changes.stored.known_files import KnownFiles
from locum.server.changes.stored.storage import Storage, writing_to_folders
from locum.server.changes.stored.versions import Change, backwards
from locum.server.changes.tracking import heartbeat
from locum.server.folder.git.layout import top_above
from locum.server.folder.paths import Folder

SECONDS_TO_WAIT_FOR_TURN = 2
NOTHING_TO_APPLY = "{id} has no unapplied changes, and no undo to take back."
APPLY_ADVICE = "Ask for the change again in a new draft, or the user can run `locum apply {id} --markers`."
REDO_ADVICE = "Take those other changes back first, or the user can run `locum apply {id} --markers`."
UNDO_ADVICE = "Take those later changes back first, or edit the files by hand; `locum diff {id}` shows what to undo."
RUNNING_NOTE = "A command is running, and its changes are not shown yet."

ResultT = TypeVar("ResultT")
Action = Literal["applied", "undone", "redone"]


@dataclass(frozen=True)
class Applied:
    """What an apply or an undo did to the folder."""

    action: Action
    files: list[str]
    size: ChangeSize
    conflicts: list[str]
    """After an apply with markers, the files that have them or that were left out."""
    notes: list[str]


class ConversationChanges:
    """`folder` is the conversation's, as the user has it."""

    def __init__(self, folder: Folder, *, state_dir: Path, env: Mapping[str, str], conversation: str) -> None:
        self._storage = Storage(state_dir, conversation)
        self._git = ConversationGit(self._storage, env).working_on(folder.origin)
        self._folder = folder.exempting(partial(KnownFiles(self._storage.known_files).is_own_work, folder.path))

    async def diff(self) -> bytes:
        """A patch of what the draft holds that is not applied, or else of what the next undo would take back."""
        return await _in_thread(self._diff)

    async def apply(self, *, markers: bool = False) -> Applied:
        """Merge the draft into the folder, or put back what the last undo took away."""
        return await _in_thread(partial(self._apply, markers=markers))

    async def undo(self) -> Applied:
        """Take back the conversation's last change to the folder that is still there."""
        return await _in_thread(self._undo)

    def _diff(self) -> bytes:
        transaction.recover_all(self._storage.state_dir, self._git.env)
        heartbeat.record_abandoned_if_idle(self._git)
        heading = _as_comments([RUNNING_NOTE]) if list_directory(self._storage.running_commands) else b""
        return heading + self._latest_patch()

    def _latest_patch(self) -> bytes:
        unapplied = history.unapplied(self._storage)
        if unapplied.changed_files():
            return self._patch(unapplied.changes, unapplied.notes(is_draft=True))
        for done in reversed(History.load(self._storage).done):
            if done.notes or any(change.touches_a_file for change in done.changes):
                return self._patch(done.changes, done.notes)
        return b""

    def _patch(self, changes: list[Change], notes: list[str]) -> bytes:
        changes = [change for change in combine(changes, self._git) if change.touches_a_file]
        hidden = self._hidden_among(changes)
        comments = [f"Changed, but hidden and not shown: {some_files([name])}" for name in sorted(hidden)]
        # `git apply` reads names from the top of the repository, and skips without a word those that lie elsewhere.
        place = self._folder.path.relative_to(top_above(str(self._folder.path)) or self._folder.path)
        shown = [replace(change, name=str(place / change.name)) for change in changes if change.name not in hidden]
        return _as_comments([*comments, *notes]) + patch.patch_to_apply(shown, self._git)

    def _hidden_among(self, changes: list[Change]) -> set[str]:
        rules = self._folder.with_cached_rules()
        # No name is shown through a link. Where a link now stands for a changed file's folder, names alone decide.
        rules_for_names = self._folder.copy_at(self._storage.path / "no-files").with_cached_rules()
        hidden = {change.name for change in changes if change.touches_a_file and not rules.shows(change.name)}
        return {
            name for name in hidden if passes_only_folders(self._folder.path, name) or not rules_for_names.shows(name)
        }

    def _apply(self, *, markers: bool) -> Applied:
        with self._exclusively() as past:
            batches = ChangeLog(self._storage.draft_log).read()
            unapplied = past.unapplied(batches)
            changes = combine(unapplied.changes, self._git)
            notes = unapplied.notes(is_draft=True)
            if past.undone and (not changes or past.undone[-1].draft_batches == len(batches)):
                return self._redo(past, markers=markers)
            if not changes:
                cause = " ".join([NOTHING_TO_APPLY.format(id=self._storage.conversation), *notes])
                raise LocumError("bad_input", cause, "Ask with `draft` to get changes that wait to be applied.")
            merged = self._plan(changes, markers=markers, advice=APPLY_ADVICE)
            if hidden := self._hidden_among(merged.writes):
                notes.append(f"This changed hidden files, which no diff shows: {some_files(sorted(hidden))}.")
            left_out = [change for change in changes if change.name in merged.left_out]
            done = Done(merged.writes, draft_before=past.draft)
            future = replace(past, done=[*past.done, done], draft=DraftPosition(len(batches), left_out))
            return self._commit("applied", merged, future=future, notes=notes)

    def _redo(self, past: History, *, markers: bool) -> Applied:
        *earlier, undone = past.undone
        merged = self._plan(backwards(undone.writes), markers=markers, advice=REDO_ADVICE)
        future = replace(past, done=[*past.done, Done(merged.writes, undone.notes)], undone=earlier)
        return self._commit("redone", merged, future=future, notes=[])

    def _undo(self) -> Applied:
        with self._exclusively() as past:
            if not past.done:
                raise LocumError(
                    "bad_input",
                    cause=f"{self._storage.conversation} has no change in the folder to undo.",
                    advice="A draft changes the folder only once it is applied.",
                )
            *earlier, done = past.done
            merged = self._plan(backwards(combine(done.changes, self._git)), markers=False, advice=UNDO_ADVICE)
            if done.draft_before:
                future = replace(past, done=earlier, draft=done.draft_before)
            else:
                undone = Undone(merged.writes, done.notes, len(ChangeLog(self._storage.draft_log).read()))
                future = replace(past, done=earlier, undone=[*past.undone, undone])
            return self._commit("undone", merged, future=future, notes=done.notes)

    @contextmanager
    def _exclusively(self) -> Iterator[History]:
        """Yields the history, complete with whatever a killed server left unfinished."""
        with locked_if_free(self._storage.turn_lock, SECONDS_TO_WAIT_FOR_TURN) as is_idle:
            if not is_idle:
                raise LocumError(
                    "busy", "This conversation's files are being changed.", "Wait for its turn to end, or stop it."
                )
            transaction.recover_all(self._storage.state_dir, self._git.env)
            heartbeat.record_abandoned(self._git)
            with writing_to_folders(self._storage.state_dir):
                transaction.recover(self._git)
                yield History.load(self._storage)

    def _plan(self, changes: list[Change], *, markers: bool, advice: str) -> WritePlan:
        try:
            merged = plan(self._folder.path, changes, self._git)
        except PermissionError as error:
            cause = f"Cannot read {error.filename}: {error.strerror}. Nothing was written."
            raise LocumError("not_allowed", cause, "Check its permissions.") from error
        if merged.conflicts and not markers:
            cause = f"The folder has other changes that clash in: {some_files(merged.conflicts)}. Nothing was written."
            raise LocumError("conflict", cause, advice.format(id=self._storage.conversation))
        return merged

    def _commit(self, action: Action, merged: WritePlan, *, future: History, notes: list[str]) -> Applied:
        size = patch.measure(merged.writes, self._git)
        self._folder.before_edit(*(self._folder.path / write.name for write in merged.writes))
        transaction.commit(self._folder.path, merged.writes, history=future.to_json(), git=self._git)
        notes = list(notes)
        if merged.marked:
            notes.append(f"These files have conflict markers: {some_files(merged.marked)}.")
        if merged.left_out:
            notes.append(
                f"Markers cannot show the clash in these, so they stay as they are: {some_files(merged.left_out)}."
            )
        return Applied(
            action=action,
            files=[valid_text(name) for name in Batch(merged.writes).changed_files()],
            size=size,
            conflicts=[valid_text(name) for name in merged.conflicts],
            notes=notes,
        )


def _as_comments(notes: list[str]) -> bytes:
    """What a patch leaves out is said above it, in lines that `git apply` skips."""
    return "".join(f"# {note}\n" for note in notes).encode()


async def has_unapplied_draft(state_dir: Path, conversation: str) -> bool:
    return await _in_thread(partial(_has_unapplied_draft, Storage(state_dir, conversation)))


def _has_unapplied_draft(storage: Storage) -> bool:
    # A command that is running, or whose server was killed, may have made changes that are not in the log yet.
    if storage.copy.exists() and list_directory(storage.running_commands):
        return True
    return storage.draft_log.exists() and bool(Batch(history.unapplied(storage).changes).changed_files())


async def forget(state_dir: Path, conversations: Iterable[str]) -> None:
    """Delete the drafts and the undo data of conversations whose turns have ended."""
    for conversation in conversations:
        await _in_thread(partial(_forget, Storage(state_dir, conversation)))


def _forget(storage: Storage) -> None:
    if storage.journal.exists() or unfinished_edit.note_path(storage.state_dir).exists():
        with writing_to_folders(storage.state_dir):
            unfinished_edit.recover(storage.state_dir)
            transaction.recover(ConversationGit(storage, os.environ))
    remove_tree(storage.path)


async def _in_thread(work: Callable[[], ResultT]) -> ResultT:
    try:
        return await to_thread.run_sync(work)
    except OSError as error:
        raise disk_error(error) from error
