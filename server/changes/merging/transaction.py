"""Writes a plan into a folder, all or nothing, even if the process is killed or the disk fills up.

1. The conversation's next history and a journal of the writes are saved.
2. Each new file is written under a temporary name. Nearly all the room that is needed is claimed here.
3. The files are renamed into place.
4. The next history is renamed into place, which completes the transaction.

Whoever finds a journal without step 4 removes the temporary files, and takes the writes back by a merge, which
keeps what the user has edited since. The caller holds `writing_to_folders`.
"""

import json
import logging
import os
import secrets
import stat
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from locum.bridge.errors import LocumError
from locum.bridge.system import files
from locum.bridge.system.files import list_directory
from locum.bridge.wording import some_files
from locum.server.changes.git import ConversationGit
from locum.server.changes.merging import unfinished_edit
from locum.server.changes.merging.plan import passes_only_folders, plan, still_holds
from locum.server.changes.stored.storage import Storage, journals_dir, writing_to_folders
from locum.server.changes.stored.versions import Change, Contents, Version, backwards, is_folder
from locum.server.folder.matching.path_text import folders_above

log = logging.getLogger(__name__)

# A folder has these permissions while it is being filled.
OPEN_FOLDER = Version(stat.S_IFDIR | stat.S_IRWXU)
# Files that are synced at the same time share their wait for the disk.
STAGING_THREADS = 4


@dataclass(frozen=True)
class Journal:
    """The writes of one transaction."""

    root: str
    writes: list[Change]
    temporary_prefix: str


def commit(root: Path, writes: list[Change], *, history: str, git: ConversationGit) -> None:
    """Write `writes` under `root`, and make `history` the conversation's."""
    storage = git.storage
    journal = Journal(str(root), writes, f".locum-{secrets.token_hex(8)}-")
    try:
        files.write_atomically(storage.next_history, history.encode(), mode=0o600, sync=True)
        files.make_private(storage.journal.parent)
        # The journal is written among the conversation's files, so that forgetting those leaves no part of it.
        files.write_atomically(storage.path / "journal", json.dumps(asdict(journal)).encode(), mode=0o600, sync=True)
        os.replace(storage.path / "journal", storage.journal)
        _write(journal, storage.contents)
        os.replace(storage.next_history, storage.history)
    except (OSError, LocumError) as error:
        raise _take_back_after(error, journal, git) from error
    with suppress(OSError):  # The transaction stands, and the next use removes its journal.
        storage.journal.unlink()


def _take_back_after(error: OSError | LocumError, journal: Journal, git: ConversationGit) -> LocumError:
    """Roll a failed transaction back, and say how that went."""
    outcome = "Nothing was changed."
    try:
        if git.storage.journal.exists():
            _roll_back(journal, git)
    except (OSError, LocumError):
        log.warning("Cannot roll back a transaction yet", exc_info=True)
        outcome = "Some files may be written already. Locum takes them back when it is next used."
    if isinstance(error, LocumError):
        return LocumError(error.kind, f"{error.cause} {outcome}", error.advice)
    return LocumError(
        "limit",
        cause=f"Cannot write the changes: {error.strerror}. {outcome}",
        advice="Check that the folder and `state_dir` have room and can be written, then try again.",
    )


def recover(git: ConversationGit) -> None:
    """Roll back the conversation's interrupted transaction, if it has one."""
    storage = git.storage
    if not storage.journal.exists():
        return
    if storage.next_history.exists():
        record = json.loads(storage.journal.read_bytes())
        _roll_back(Journal(**record | {"writes": [Change.from_json(write) for write in record["writes"]]}), git)
    else:
        storage.journal.unlink()


def recover_all(state_dir: Path, env: Mapping[str, str]) -> None:
    """Leave no folder half written. A folder that cannot be put right yet must not hold up work on the others."""
    if unfinished_edit.note_path(state_dir).exists():
        with writing_to_folders(state_dir):
            unfinished_edit.recover(state_dir)
    for path in list_directory(journals_dir(state_dir)):
        try:
            with writing_to_folders(state_dir):
                recover(ConversationGit(Storage(state_dir, path.name), env))
        except (OSError, LocumError):
            log.warning("Cannot recover the transaction of %s yet", path.name, exc_info=True)


def _roll_back(journal: Journal, git: ConversationGit) -> None:
    _remove_temporary_files(journal)
    permissions = [Change(each.name, OPEN_FOLDER, each.before) for each in journal.writes if is_folder(each.before)]
    for changes in (_way_back(journal.writes), permissions):
        planned = plan(Path(journal.root), changes, git.working_on(journal.root))
        writes = [write for write in planned.writes if write.name not in planned.marked]
        _write(Journal(journal.root, writes, journal.temporary_prefix), git.storage.contents)
    git.storage.journal.unlink()
    git.storage.next_history.unlink(missing_ok=True)


def _way_back(writes: list[Change]) -> list[Change]:
    """The changes that restore each path from any state in which `_swap` may have left it."""
    changes = []
    for change in backwards(writes):
        if is_folder(change.before) == is_folder(change.after):
            changes.append(change)
        else:
            # Between a file and a folder of the same name, there is a moment with neither.
            changes += [Change(change.name, change.before, None), Change(change.name, None, change.after)]
    return changes


def _remove_temporary_files(journal: Journal) -> None:
    folders = {folder for write in journal.writes for folder in ("", *folders_above(write.name))}
    for folder in folders:
        for path in list_directory(Path(journal.root, folder)):
            if path.name.startswith(journal.temporary_prefix):
                path.unlink()


def _write(journal: Journal, contents: Contents) -> None:
    """Steps 2 and 3. The writes are sorted by name, so a folder comes before what is in it."""
    root = Path(journal.root)
    to_stage = [change for change in journal.writes if change.after and not is_folder(change.after)]
    staged = {
        change.name: _nearest_folder(root, change.name) / f"{journal.temporary_prefix}{number}"
        for number, change in enumerate(to_stage)
    }

    def stage(change: Change) -> None:
        _stage(staged[change.name], root=root, change=change, contents=contents)

    with ThreadPoolExecutor(STAGING_THREADS, thread_name_prefix="stage") as threads:
        list(threads.map(stage, to_stage))
    # Planning and staging take a while, and the user may have saved a file meanwhile.
    if stale := [change.name for change in journal.writes if change.before and not still_holds(root, change, contents)]:
        raise LocumError("conflict", f"These files changed just now: {some_files(stale)}.", "Try again.")
    _swap(root, journal.writes, staged)


def _nearest_folder(root: Path, name: str) -> Path:
    for folder in folders_above(name):
        if passes_only_folders(root, f"{folder}/file") and os.access(root / folder, os.W_OK):
            return root / folder
    return root


def _stage(path: Path, *, root: Path, change: Change, contents: Contents) -> None:
    assert change.after
    data = contents.load(change.after)
    if stat.S_ISLNK(change.after.mode):
        os.symlink(data, bytes(path))
        return
    owner = None
    if change.before:
        with suppress(OSError):
            replaced = os.lstat(root / change.name)
            owner = (replaced.st_uid, replaced.st_gid)
    files.create(path, data, mode=stat.S_IMODE(change.after.mode), owner=owner, sync=True)


def _swap(root: Path, writes: list[Change], staged: dict[str, Path]) -> None:
    for change in writes:
        if change.before and is_folder(change.before) and not change.before.mode & stat.S_IWUSR:
            os.chmod(root / change.name, stat.S_IRWXU)
    for change in reversed(writes):
        if is_folder(change.before) and not is_folder(change.after):
            os.rmdir(root / change.name)
        elif change.before and not is_folder(change.before) and change.name not in staged:
            os.unlink(root / change.name)
    for change in writes:
        path = root / change.name
        if change.before is None and os.path.lexists(path):
            raise LocumError("conflict", f"{some_files([change.name])} has just been created.", "Try again.")
        if change.name in staged:
            os.replace(staged[change.name], path)
        elif change.after and not is_folder(change.before):
            os.mkdir(path, stat.S_IRWXU)
    # Folders get their permissions last, since those may forbid writing.
    for change in reversed(writes):
        if change.after and is_folder(change.after):
            os.chmod(root / change.name, stat.S_IMODE(change.after.mode))
