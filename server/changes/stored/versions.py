"""What a path holds at one moment, a change from one such version to another, and the saved contents behind them."""

import hashlib
import os
import stat
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from locum.bridge.errors import LocumError
from locum.bridge.system import files

MAX_SAVED_FILE_BYTES = 100_000_000


class UnsavableError(Exception):
    """A path holds what cannot be saved for undo. The message says what, such as "a device, pipe or socket"."""


@dataclass(frozen=True)
class Version:
    """A file, a link or a folder. Wherever a version may be None, None means that nothing is there."""

    mode: int
    """The kind and the permissions, as in `st_mode`."""
    digest: str = ""
    """Names the content. A link's content is its target, and a folder has none."""


def is_folder(version: Version | None) -> bool:
    return version is not None and stat.S_ISDIR(version.mode)


def is_file(version: Version | None) -> bool:
    return version is not None and stat.S_ISREG(version.mode)


def file_or_link(version: Version | None) -> Version | None:
    """`version` as a patch sees it, to which a folder is nothing."""
    return None if is_folder(version) else version


@dataclass(frozen=True)
class Change:
    """One path going from one version to another. `name` is relative to a folder."""

    name: str
    before: Version | None
    after: Version | None

    @property
    def touches_a_file(self) -> bool:
        return file_or_link(self.before) != file_or_link(self.after)

    def reversed(self) -> "Change":
        return Change(self.name, self.after, self.before)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        before, after = (data[side] and Version(**data[side]) for side in ("before", "after"))
        return cls(data["name"], before, after)


def backwards(changes: list[Change]) -> list[Change]:
    """The changes that take `changes` back."""
    return [change.reversed() for change in reversed(changes)]


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def mode_of(status: os.stat_result) -> int:
    """Links get one mode, since theirs means nothing and differs between systems."""
    return stat.S_IFLNK if stat.S_ISLNK(status.st_mode) else status.st_mode


def read_content(path: str | Path, status: os.stat_result) -> bytes:
    """The content of the file or link that `status` describes. Raises FileNotFoundError if it has been replaced."""
    if stat.S_ISLNK(status.st_mode):
        return os.readlink(os.fsencode(path))
    if not stat.S_ISREG(status.st_mode):
        raise UnsavableError("a device, pipe or socket")
    if status.st_size > MAX_SAVED_FILE_BYTES:
        raise UnsavableError(f"over {MAX_SAVED_FILE_BYTES:,} bytes")
    # A file object would double the system calls, which are all the cost of a small file.
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        opened = os.fstat(descriptor)
        # A running command could have swapped a folder on the way for a link that leads outside.
        if not os.path.samestat(status, opened):
            raise FileNotFoundError(path)
        data = os.read(descriptor, opened.st_size + 1)
        if len(data) != opened.st_size:
            with open(descriptor, "rb", closefd=False) as file:
                data += file.read()
        return data
    finally:
        os.close(descriptor)


@dataclass(frozen=True)
class Contents:
    """One conversation's saved file contents, each named by its digest."""

    directory: Path

    def save(self, data: bytes) -> str:
        digest = digest_of(data)
        path = self.directory / digest
        # A power cut can leave a new file empty.
        if not path.exists() or path.stat().st_size != len(data):
            files.make_private(self.directory)
            files.write_atomically(path, data, mode=0o600)
        return digest

    def load(self, version: Version | None) -> bytes:
        if version is None or not version.digest:
            return b""
        path = self.directory / version.digest
        data = path.read_bytes() if path.exists() else b""
        if digest_of(data) != version.digest:
            raise LocumError(
                "internal",
                cause=f"The saved content {path} is missing or damaged.",
                advice="Restore `state_dir` from a backup, or make this change by hand.",
            )
        return data

    def capture(self, path: Path) -> Version | None:
        """Save what is at `path` now. Raises UnsavableError or OSError if that cannot be done."""
        try:
            status = path.lstat()
        except (FileNotFoundError, NotADirectoryError):
            return None
        if stat.S_ISDIR(status.st_mode):
            return Version(status.st_mode)
        return Version(mode_of(status), self.save(read_content(path, status)))

    def take_from(self, other: "Contents", change: Change) -> None:
        """Save here too what `change` needs, so that either conversation can be forgotten alone."""
        for version in (change.before, change.after):
            if version and version.digest and other != self:
                self.save(other.load(version))
