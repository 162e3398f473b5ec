"""Makes the private copy of a folder in which a draft is worked on. It blocks, so it runs in a worker thread."""

import json
import os
import shutil
import stat
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from locum.bridge.errors import LocumError
from locum.bridge.system import files
from locum.bridge.system.files import remove_tree
from locum.bridge.wording import some_files
from locum.server.changes.git import LocalGit
from locum.server.changes.stored.storage import Storage
from locum.server.changes.stored.versions import Change, Contents, is_folder
from locum.server.changes.tracking import expiry
from locum.server.changes.tracking.tree import IgnoreRules, Tree
from locum.server.folder.matching.path_text import folders_above

BLOCK_BYTES = 4096
CHUNK_BYTES = 2**20
FILES_PER_TASK = 200
COPYING_THREADS = 2
SPARE_DISK_BYTES = 100_000_000
REBUILT_NOTE = (
    "The draft's working copy had expired. It was rebuilt from the folder as it is now, with the draft's changes."
)

Found = tuple[str, os.stat_result]


@dataclass(frozen=True)
class Limit:
    """A number of files, and the room that they take on disk."""

    files: int
    bytes: int


SOURCE_LIMIT = Limit(files=200_000, bytes=2_000_000_000)
IGNORED_LIMIT = Limit(files=500_000, bytes=5_000_000_000)


class _OverLimitError(Exception):
    """A listing has passed its limit, and was given up."""


@dataclass
class _Listing:
    """Files, links and folders to copy. A folder comes before what is in it."""

    limit: Limit
    found: list[Found] = field(default_factory=list)
    bytes: int = 0

    def add(self, name: str, status: os.stat_result) -> bool:
        """Returns whether `name` is a folder."""
        self.found.append((name, status))
        self.bytes += max(status.st_size, BLOCK_BYTES)
        if len(self.found) > self.limit.files or self.bytes > self.limit.bytes:
            raise _OverLimitError
        return stat.S_ISDIR(status.st_mode)


def is_built(copy: Tree, storage: Storage) -> bool:
    """The place of the copy changes if the user makes or removes a repository above the folder."""
    return os.path.isdir(copy.path) and json.loads(storage.copy_place.read_text()) == copy.place


def build(original: Tree, git: LocalGit, *, changes: list[Change], check_cancelled: Callable[[], None]) -> list[str]:
    """Copy the folder, and lay a draft's unapplied `changes` over it. Returns what the caller should be told."""
    storage = git.storage
    sources, ignored, notes = _list(original, git)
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
        _make_folders(sources.found + ignored.found, target)
        copy = partial(_copy_all, source=original.path, target=str(target), check_cancelled=check_cancelled)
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


def _list(tree: Tree, git: LocalGit) -> tuple[_Listing, _Listing, list[str]]:
    """The files that git does not ignore, the ignored ones that fit, and notes on what is left out."""
    rules = IgnoreRules(tree, git)
    sources = _Listing(SOURCE_LIMIT)
    ignored_tops: list[Found] = []

    def visit(name: str, status: os.stat_result) -> bool:
        if tree.is_off_limits(name):
            return False
        if rules.lists(name):
            ignored_tops.append((name, status))
            return False
        return sources.add(name, status)

    try:
        unreadable = tree.walk(visit)
    except _OverLimitError:
        raise LocumError(
            "limit",
            cause=f"The folder is too large for a draft: it has over {SOURCE_LIMIT.files:,} files "
            f"or {SOURCE_LIMIT.bytes:,} bytes that git does not ignore.",
            advice="Set `cwd` to a smaller folder, name the bulky files in .gitignore, or ask without `draft`.",
        ) from None
    ignored, too_large = _list_ignored(tree, ignored_tops)
    notes = []
    if unreadable:
        notes.append(f"These folders cannot be read, and are empty in the draft: {some_files(unreadable)}.")
    if too_large:
        notes.append(f"These ignored files are too large, and are not in the draft: {some_files(too_large)}.")
    return sources, ignored, notes


def _list_ignored(tree: Tree, tops: list[Found]) -> tuple[_Listing, list[str]]:
    """Each ignored folder is taken whole or not at all, and the small ones first."""
    listings = {}
    too_large = []
    for name, status in tops:
        try:
            listings[name] = _list_whole(tree, name, status)
        except _OverLimitError:
            too_large.append(name)
    taken = _Listing(IGNORED_LIMIT)
    for name, listing in sorted(listings.items(), key=lambda item: item[1].bytes):
        files_fit = len(taken.found) + len(listing.found) <= IGNORED_LIMIT.files
        if files_fit and taken.bytes + listing.bytes <= IGNORED_LIMIT.bytes:
            taken.found += listing.found
            taken.bytes += listing.bytes
        else:
            too_large.append(name)
    return taken, too_large


def _list_whole(tree: Tree, top: str, top_status: os.stat_result) -> _Listing:
    listing = _Listing(IGNORED_LIMIT)
    if listing.add(top, top_status):
        with suppress(FileNotFoundError):
            tree.walk(lambda name, status: not tree.is_off_limits(name) and listing.add(name, status), top)
    return listing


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


def _make_folders(found: list[Found], target: Path) -> None:
    for name, status in found:
        if stat.S_ISDIR(status.st_mode):
            os.mkdir(f"{target}/{name}")
            os.chmod(f"{target}/{name}", stat.S_IMODE(status.st_mode) | stat.S_IRWXU)


def _copy_all(
    found: list[Found], *, source: str, target: str, keep_times: bool, check_cancelled: Callable[[], None]
) -> list[str]:
    """Copy the files and links. Returns those that cannot be read."""

    def copy_some(start: int) -> list[str]:
        unreadable = []
        for name, status in found[start : start + FILES_PER_TASK]:
            try:
                _copy(f"{source}/{name}", f"{target}/{name}", status=status, keep_times=keep_times)
            except FileNotFoundError:
                continue  # The user has deleted it meanwhile.
            except PermissionError:
                unreadable.append(name)
        return unreadable

    unreadable = []
    threads = ThreadPoolExecutor(COPYING_THREADS, thread_name_prefix="copy")
    try:
        for names in threads.map(copy_some, range(0, len(found), FILES_PER_TASK)):
            unreadable += names
            check_cancelled()
    finally:
        threads.shutdown(cancel_futures=True)
    return unreadable


def _copy(source: str, target: str, *, status: os.stat_result, keep_times: bool) -> None:
    """shutil.copy2 makes three times as many system calls, and those are all the cost of a small file."""
    if stat.S_ISLNK(status.st_mode):
        os.symlink(os.readlink(source), target)
    if not stat.S_ISREG(status.st_mode):
        return
    reader = os.open(source, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        writer = os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            while chunk := os.read(reader, min(status.st_size + BLOCK_BYTES, CHUNK_BYTES)):
                while chunk:
                    chunk = chunk[os.write(writer, chunk) :]
            os.fchmod(writer, stat.S_IMODE(status.st_mode))
            if keep_times:
                os.utime(writer, ns=(status.st_atime_ns, status.st_mtime_ns))
        finally:
            os.close(writer)
    finally:
        os.close(reader)


def _lay_over(root: Path, changes: list[Change], contents: Contents) -> None:
    """Give each changed path the draft's last version, whatever the user has made of it."""
    last = {change.name: change.after for change in changes}
    for name, version in sorted(last.items(), reverse=True):
        if version is None and not any((root / folder).is_symlink() for folder in folders_above(name)):
            # A folder that the user has put new files in stays.
            with suppress(OSError):
                (root / name).rmdir()
            with suppress(OSError):
                (root / name).unlink()
    for name, version in sorted(last.items()):
        if version is None:
            continue
        for folder in reversed(list(folders_above(name))):
            _force_folder(root / folder)
        path = root / name
        if is_folder(version):
            _force_folder(path)
            continue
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
