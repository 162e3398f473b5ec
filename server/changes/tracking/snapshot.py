"""The saved state of a tree, which tells what a command changed and what was there before.

An index holds each path's mode and stamps. The contents lie end to end in one pack file, which is far quicker
to write than a copy of each file. Both only grow, so a kill at any moment leaves a snapshot that can be used.
"""

import os
import stat
import time
from collections.abc import Callable, Collection, Container, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, NamedTuple

from locum.bridge.errors import LocumError
from locum.bridge.system import files
from locum.bridge.system.files import size_of
from locum.server.changes.git import ConversationGit
from locum.server.changes.stored.json_lines import append_lines, read_lines
from locum.server.changes.stored.versions import Change, UnsavableError, Version, mode_of, read_content
from locum.server.changes.tracking.ignore_rules import IgnoreRules
from locum.server.changes.tracking.tree import Tree, is_git_directory
from locum.server.folder.matching.path_text import folders_above, parent_of

MAX_FILES = 300_000
MAX_BYTES_SAVED_AT_ONCE = 1_000_000_000
MAX_PACK_BYTES = 2_000_000_000
# No other thread runs while one line of the index is turned into JSON, or back.
ENTRIES_PER_LINE = 2_000
PACK_NAME = "pack"
NOT_SAVED = -1
UNSETTLED = -1
PARTLY_READ = -1
SECOND = 1_000_000_000
# A file's times tick in steps, so a second write within one step would leave them as they are.
FINE_TICK = SECOND // 20
COARSE_TICK = 2 * SECOND


class TooManyFilesError(LocumError):
    """A tree has more files than a snapshot can hold."""


class Entry(NamedTuple):
    """What the index holds for one path."""

    mode: int
    size: int = 0
    inode: int = 0
    ctime: int = 0
    """UNSETTLED if the file was so new that its time cannot prove it unchanged."""
    offset: int = NOT_SAVED
    """Where the content lies in the pack."""


@dataclass
class Difference:
    """How a tree differs from its snapshot."""

    entries: dict[str, Entry | None] = field(default_factory=dict)
    """The new entry of each path whose stamps differ."""
    changed: list[str] = field(default_factory=list)
    """The paths whose content or mode differs too."""
    ignored: dict[str, int] = field(default_factory=dict)
    """The ctime of each ignored file and outermost ignored folder that is there now."""


class Snapshot:
    """The caller holds the conversation's update lock around each use."""

    def __init__(
        self, directory: Path, tree: Tree, git: ConversationGit, *, check_cancelled: Callable[[], None] = lambda: None
    ) -> None:
        self._tree = tree
        self._check_cancelled = check_cancelled
        self._git = git
        self._index = directory / "index.jsonl"
        self._pack = directory / PACK_NAME
        self._index_size = 0
        self._entries: dict[str, Entry] = {}
        self.ignored: dict[str, int] = {}
        """As in `Difference`, at the last update."""

    @property
    def is_overgrown(self) -> bool:
        return size_of(self._pack) > MAX_PACK_BYTES

    def compare(self, *, keep: Collection[str], still_ignored: Container[str]) -> Difference:
        """Look at the tree, and save the contents that are new.

        A path that was examined once is examined from then on, and so are those in `keep`. Otherwise an edit of
        .gitignore would make files seem deleted. Likewise, `still_ignored` keeps files from seeming added.
        """
        self.load()
        difference = Difference()
        differing, missing = self._walk(difference.ignored, keep=keep, still_ignored=still_ignored)
        self._save(differing, difference)
        for name in missing:
            difference.entries[name] = None
            difference.changed.append(name)
        difference.changed.sort()
        return difference

    def change_of(self, name: str, difference: Difference) -> Change:
        """One of the differences, with its contents saved for good. Raises UnsavableError if they are not there."""
        return Change(name, self._version(self._entries.get(name)), self._version(difference.entries[name]))

    def update(self, difference: Difference) -> None:
        self._write(difference.entries)
        self.ignored = difference.ignored

    def accept(self, names: Iterable[str]) -> None:
        """Take in the present state of some paths, so that the next comparison leaves out what happened to them."""
        self.load()
        difference = Difference()
        present = []
        for name in names:
            try:
                present.append((name, os.lstat(f"{self._tree.path}/{name}")))
            except (FileNotFoundError, NotADirectoryError):
                difference.entries[name] = None
        self._save([(name, status) for name, status in present if not self._is_in_ignored(name)], difference)
        self._write(difference.entries)

    def load(self, check_cancelled: Callable[[], None] = lambda: None) -> None:
        """Read the index, if it has changed. This needs no lock, as whatever is added meanwhile is read next time."""
        size = size_of(self._index)
        if size == self._index_size:
            return
        self._entries = {}
        self._index_size = PARTLY_READ
        for batch in read_lines(self._index):
            check_cancelled()
            self._take({name: fields and Entry(*fields) for name, fields in batch.items()})
        self._index_size = size

    def _is_in_ignored(self, name: str) -> bool:
        return any(each in self.ignored for each in (name, *folders_above(name)))

    def _write(self, entries: dict[str, Entry | None]) -> None:
        if entries:
            append_lines(self._index, self._as_lines(entries))
            self._take(entries)
            self._index_size = size_of(self._index)

    def _as_lines(self, entries: dict[str, Entry | None]) -> Iterator[dict[str, Entry | None]]:
        items = list(entries.items())
        for start in range(0, len(items), ENTRIES_PER_LINE):
            self._check_cancelled()
            yield dict(items[start : start + ENTRIES_PER_LINE])

    def _take(self, entries: dict[str, Entry | None]) -> None:
        for name, entry in entries.items():
            if entry:
                self._entries[name] = entry
            else:
                self._entries.pop(name, None)

    def _walk(
        self, ignored: dict[str, int], *, keep: Collection[str], still_ignored: Container[str]
    ) -> tuple[list[tuple[str, os.stat_result]], list[str]]:
        """The paths whose stamps differ from the index, and those that are gone. Fills in `ignored`."""
        rules = IgnoreRules(self._tree, self._git)
        kept = {each for name in keep for each in (name, *folders_above(name))}
        unseen = dict(self._entries)
        differing: list[tuple[str, os.stat_result]] = []

        def is_ignored(name: str) -> bool:
            if name in kept:
                return False
            return name in still_ignored or rules.lists(name) or is_in_ignored_folder(name)

        def is_in_ignored_folder(name: str) -> bool:
            return parent_of(name) in kept and any(map(rules.lists, folders_above(name)))

        def visit(name: str, status: os.stat_result) -> bool:
            entry = unseen.pop(name, None)
            if entry is None:
                self._check_cancelled()
                if self._tree.is_off_limits(name):
                    if is_git_directory(name) and not self._tree.is_mount_point(name):
                        ignored[name] = 0  # Only the coming and going of a repository is of interest.
                    return False
                if is_ignored(name):
                    ignored[name] = status.st_ctime_ns
                    return False
                if len(self._entries) + len(differing) >= MAX_FILES:
                    raise TooManyFilesError(
                        "limit",
                        cause=f"The folder has over {MAX_FILES:,} files that git does not ignore.",
                        advice="Set `cwd` to a smaller folder, or name the bulky ones in .gitignore.",
                    )
            elif entry[:4] == (status.st_mode, status.st_size, status.st_ino, status.st_ctime_ns):
                return False
            is_folder = stat.S_ISDIR(status.st_mode)
            if not is_folder or entry != Entry(status.st_mode):
                differing.append((name, status))
            return is_folder

        unreadable = set(self._tree.walk(visit))
        if "" in unreadable:
            raise LocumError("bad_input", "The folder cannot be read.", "Check that it exists, and its permissions.")
        return differing, [name for name in unseen if unreadable.isdisjoint(folders_above(name))]

    def _save(self, differing: list[tuple[str, os.stat_result]], difference: Difference) -> None:
        if not differing:
            return
        files.make_private(self._pack.parent)
        now = time.time_ns()
        with open(os.open(self._pack, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600), "ab", buffering=2**20) as pack:
            limit = pack.tell() + MAX_BYTES_SAVED_AT_ONCE
            if sum(status.st_size for _, status in differing) > MAX_BYTES_SAVED_AT_ONCE:
                differing.sort(key=lambda found: found[1].st_size)  # Source files are small, and matter most.
            for name, status in differing:
                self._check_cancelled()
                old = self._entries.get(name)
                try:
                    offset = self._save_content(name, status, pack=pack, limit=limit)
                except FileNotFoundError:
                    continue  # The next comparison sees what has become of it.
                new = _entry_for(status, offset, now=now)
                difference.entries[name] = new
                if not _is_same(old, new):
                    difference.changed.append(name)

    def _save_content(self, name: str, status: os.stat_result, *, pack: BinaryIO, limit: int) -> int:
        """Where the content is in the pack. Content that is as it was is not saved again."""
        if stat.S_ISDIR(status.st_mode):
            return NOT_SAVED
        old = self._entries.get(name)
        may_be_same = old is not None and old.offset != NOT_SAVED and old.size == status.st_size
        offset = pack.tell()
        has_room = offset + status.st_size <= limit
        if not has_room and not may_be_same:
            return NOT_SAVED
        try:
            data = read_content(f"{self._tree.path}/{name}", status)
        except (UnsavableError, PermissionError):
            return NOT_SAVED
        if len(data) != status.st_size:
            raise FileNotFoundError(name)
        if old and may_be_same and os.pread(pack.fileno(), old.size, old.offset) == data:
            return old.offset
        if not has_room:
            return NOT_SAVED
        # An empty file takes one byte, so that no two contents have the same offset.
        pack.write(data or b"\0")
        return offset

    def _version(self, entry: Entry | None) -> Version | None:
        if entry is None:
            return None
        if stat.S_ISDIR(entry.mode):
            return Version(entry.mode)
        if entry.offset == NOT_SAVED:
            raise UnsavableError("not in the snapshot")
        with self._pack.open("rb") as pack:
            pack.seek(entry.offset)
            return Version(entry.mode, self._git.storage.contents.save(pack.read(entry.size)))


def _entry_for(status: os.stat_result, offset: int, *, now: int) -> Entry:
    if stat.S_ISDIR(status.st_mode):
        return Entry(status.st_mode)
    tick = FINE_TICK if status.st_ctime_ns % SECOND else COARSE_TICK
    is_settled = offset == NOT_SAVED or status.st_ctime_ns + tick < now
    return Entry(
        mode=mode_of(status),
        size=status.st_size,
        inode=status.st_ino,
        ctime=status.st_ctime_ns if is_settled else UNSETTLED,
        offset=offset,
    )


def _is_same(old: Entry | None, new: Entry) -> bool:
    if old is None:
        return False
    if new.offset == NOT_SAVED:
        return old == new
    return (old.mode, old.offset) == (new.mode, new.offset)
