"""Walks a folder or a draft's copy of it."""

import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from locum.server.folder.paths import Folder

log = logging.getLogger(__name__)

FOLDER_FLAGS = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


def is_git_directory(name: str) -> bool:
    return name.rpartition("/")[2].lower() == ".git"


@dataclass(frozen=True)
class Tree:
    """A directory whose changes are recorded. It is plain data, so that another process can carry on with it."""

    path: str
    origin: str
    """The user's folder, which has the repositories. It differs from `path` only in a draft."""
    place_in_repository: str | None
    """The way from the top of the repository to the folder, or None outside a repository."""
    private_names: Sequence[str]
    """Locum's own files in the folder, in lower case."""

    @classmethod
    def of(cls, folder: Folder) -> Self:
        """`folder` is as the user has it."""
        repository = folder.repository
        return cls(
            path=str(folder.path),
            origin=str(folder.path),
            place_in_repository=str(folder.path.relative_to(repository)) if repository else None,
            private_names=[name.lower() for name in folder.private_names()],
        )

    @property
    def is_copy(self) -> bool:
        return self.path != self.origin

    @property
    def place(self) -> str:
        """The way from the top of the working tree to the folder. Outside a repository, the folder is that top."""
        return self.place_in_repository or "."

    def copied_to(self, directory: Path) -> Self:
        """The copy lies as deep as the folder does in its repository, so that anchored ignore rules still fit."""
        return replace(self, path=os.path.realpath(directory / self.place))

    def top_of(self, path: str) -> Path:
        """The top of the working tree, given the tree's `path` or its `origin`."""
        levels = len(Path(self.place).parts)
        return Path(path).parents[levels - 1] if levels else Path(path)

    def is_off_limits(self, name: str) -> bool:
        return is_git_directory(name) or name.lower() in self.private_names

    def is_mount_point(self, git_name: str) -> bool:
        """Whether a `.git` in a copy is only the place where the sandbox shows the user's."""
        return self.is_copy and os.path.lexists(f"{self.origin}/{git_name}")

    def walk(self, visit: Callable[[str, os.stat_result], bool], start: str = "") -> list[str]:
        """Call `visit` for all beneath `start`, and enter each folder for which it returns True.

        No link is followed. Returns the folders that could not be read.
        """
        unreadable = []
        pending = [(start, os.lstat(os.path.join(self.path, start)))]
        while pending:
            folder, status = pending.pop()
            try:
                entries = _list_folder(os.path.join(self.path, folder), status)
            except OSError as error:
                log.debug("Cannot list %r: %s", folder, error.strerror)
                unreadable.append(folder)
                continue
            prefix = f"{folder}/" if folder else ""
            for last_name, entry_status in entries:
                name = prefix + last_name
                if visit(name, entry_status):
                    pending.append((name, entry_status))
        return unreadable


def _list_folder(path: str, status: os.stat_result) -> list[tuple[str, os.stat_result]]:
    descriptor = os.open(path, FOLDER_FLAGS)
    try:
        # A running command could have swapped a folder on the way for a link that leads outside.
        if not os.path.samestat(status, os.fstat(descriptor)):
            raise FileNotFoundError(path)
        entries = []
        for name in os.listdir(descriptor):
            try:
                entries.append((name, os.lstat(name, dir_fd=descriptor)))
            except FileNotFoundError:
                continue
        return entries
    finally:
        os.close(descriptor)
