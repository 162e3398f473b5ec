"""Makes the private copy of a folder in which a draft is worked on. It blocks, so it runs in a worker thread."""

import json
import os
import shutil
import stat
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from locum.bridge.errors import LocumError
from locum.bridge.system import files
from locum.bridge.system.files import remove_tree
from locum.bridge.wording import some_files
from locum.server.changes.drafts.copying import copy_files, make_folders
from locum.server.changes.drafts.listing import list_files
from locum.server.changes.git import ConversationGit
from locum.server.changes.stored.storage import Storage
from locum.server.changes.stored.versions import Change, Contents, Version, is_folder
from locum.server.changes.tracking import expiry
from locum.server.changes.tracking.tree import Tree
from locum.server.folder.matching.path_text import folders_above

SPARE_DISK_BYTES = 100_000_000
REBUILT_NOTE = (
    "The draft's working copy had expired. It was rebuilt from the folder as it is now, with the draft's changes."
)


def is_built(copy: Tree, storage: Storage) -> bool:
    """The place of the copy changes if the user makes or removes a repository above the folder."""
    return os.path.isdir(copy.path) and json.loads(storage.copy_place.read_text()) == copy.place


def build(
    original: Tree, git: ConversationGit, *, changes: list[Change], check_cancelled: Callable[[], None]
) -> list[str]:
    """Copy the folder, and lay a draft's unapplied `changes` over it. Returns what the caller should be told."""
    storage = git.storage
    sources, ignored, notes = list_files(original, git)
    size = sources.bytes + ignored.bytes
    files.make_private(storage.bulk)
    _require_room(storage, size)
    unfinished = storage.bulk / "unfinished-copy"
    for outdated in (unfinished, storage.copy, storage.copy_snapshot):
        storage.discard(outdated)
    target = unfinished / original.place
    is_rebuild = storage.draft_log.exists()
    try:
        files.make_private(target)
        _copy_ignore_files_above(original, unfinished)
        make_folders(sources.found + ignored.found, target)
        copy = partial(copy_files, source=original.path, target=str(target), check_cancelled=check_cancelled)
        unreadable = copy(ignored.found, keep_times=True)
        # The user's build output is not built from the draft's sources, so these must look newer than it.
        unreadable += copy(sources.found, keep_times=not is_rebuild)
        _lay_over(target, changes, storage.contents)
        files.write_private(storage.copy_size, str(size))
        files.write_private(storage.copy_place, json.dumps(original.place))
        unfinished.rename(storage.copy)
    finally:
        storage.discard(unfinished)
    expiry.expire_in_background(storage.state_dir, git.env)
    if unreadable:
        notes.append(f"These files cannot be read, and are not in the draft: {some_files(unreadable)}.")
    return [REBUILT_NOTE, *notes] if is_rebuild else notes


def _require_room(storage: Storage, size: int) -> None:
    free = shutil.disk_usage(storage.bulk).free
    if size + min(size, SPARE_DISK_BYTES) > free:
        raise LocumError(
            "limit",
            cause=f"A draft of this folder needs {size:,} bytes, and the disk of `state_dir` has only {free:,} free.",
            advice="Make room there, for example with `locum forget`, or ask without `draft`.",
        )


def _copy_ignore_files_above(tree: Tree, target_top: Path) -> None:
    top = tree.top_of(tree.path)
    for above in Path(tree.place).parents:
        with suppress(FileNotFoundError, PermissionError):
            shutil.copyfile(top / above / ".gitignore", target_top / above / ".gitignore", follow_symlinks=False)


def _lay_over(root: Path, changes: list[Change], contents: Contents) -> None:
    """Give each changed path the draft's last version, whatever the user has made of it."""
    last = {change.name: change.after for change in changes}
    for name, version in sorted(last.items(), reverse=True):
        if version is None:
            _remove(root, name)
    for name, version in sorted(last.items()):
        if version:
            _put(root, name, version=version, contents=contents)


def _remove(root: Path, name: str) -> None:
    """A folder that the user has put new files in stays."""
    if any((root / folder).is_symlink() for folder in folders_above(name)):
        return
    with suppress(OSError):
        (root / name).rmdir()
    with suppress(OSError):
        (root / name).unlink()


def _put(root: Path, name: str, *, version: Version, contents: Contents) -> None:
    for folder in reversed(list(folders_above(name))):
        _force_folder(root / folder)
    path = root / name
    if is_folder(version):
        _force_folder(path)
        return
    if path.is_dir() and not path.is_symlink():
        remove_tree(path)
    path.unlink(missing_ok=True)
    if stat.S_ISLNK(version.mode):
        os.symlink(contents.load(version), bytes(path))
    else:
        files.write_atomically(path, contents.load(version), mode=stat.S_IMODE(version.mode))


def _force_folder(path: Path) -> None:
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        path.mkdir()
