"""Walks a folder or a draft's copy of it, and tells its ignored files from the rest."""

import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

from locum.bridge.errors import LocumError
from locum.server.changes.git import LocalGit
from locum.server.folder.matching.path_text import folders_above, parent_of
from locum.server.folder.paths import Folder

log = logging.getLogger(__name__)

# Unless git tracks them, these count as ignored even in a project that has no .gitignore.
ALWAYS_IGNORED = ("__pycache__/", "node_modules/", ".venv/")
LIST_IGNORED = (
    *("ls-files", "-z", "--others", "--ignored", "--directory", "--exclude-standard"),
    *(f"--exclude={pattern}" for pattern in ALWAYS_IGNORED),
)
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


class IgnoreRules:
    """What git ignores in a tree, by the rules of the nearest repository. Git is asked once, when first needed."""

    def __init__(self, tree: Tree, git: LocalGit) -> None:
        self._tree = tree
        self._git = git
        self._repositories: dict[str, str] = {"": ""}
        self._listings: dict[str, set[str]] = {}

    def lists(self, name: str) -> bool:
        """Whether something that exists is ignored. Ask about the folders above it first."""
        repository = self._repository_of(parent_of(name))
        if repository not in self._listings:
            self._listings[repository] = self._list_ignored(repository)
        return name in self._listings[repository]

    def among(self, names: Sequence[str]) -> set[str]:
        """The ignored ones of `names`, which need not exist. A folder's name ends in a slash."""
        by_repository: dict[str, list[str]] = {}
        for name in names:
            by_repository.setdefault(self._repository_of(parent_of(name.rstrip("/"))), []).append(name)
        ignored = set()
        for repository, members in by_repository.items():
            prefix = f"{repository}/" if repository else ""
            # Without "./", a name that starts with a colon would be read as a special pathspec.
            stdin = b"".join(os.fsencode(f"./{name.removeprefix(prefix)}\0") for name in members)
            found = self._ask(repository, ["check-ignore", "--stdin", "-z"], stdin)
            ignored |= {prefix + name.removeprefix("./") for name in found}
        return ignored

    def _repository_of(self, folder: str) -> str:
        """The nearest repository inside the tree that holds `folder`, or "" for the tree's own."""
        if folder not in self._repositories:
            is_repository = os.path.lexists(f"{self._tree.origin}/{folder}/.git")
            self._repositories[folder] = folder if is_repository else self._repository_of(parent_of(folder))
        return self._repositories[folder]

    def _list_ignored(self, repository: str) -> set[str]:
        prefix = f"{repository}/" if repository else ""
        names = {prefix + name.rstrip("/") for name in self._ask(repository, LIST_IGNORED)}
        # Git also lists a folder that merely holds nothing but ignored files, and then lists those too.
        return names - {folder for name in names for folder in folders_above(name)}

    def _ask(self, repository: str, arguments: Sequence[str], stdin: bytes = b"") -> list[str]:
        cwd = Path(self._tree.path, repository)
        run = partial(self._run, arguments, cwd=cwd, stdin=stdin)
        try:
            if repository:
                return run(git_dir=Path(self._tree.origin, repository, ".git"), top=cwd)
            if self._tree.place_in_repository is not None:
                return run(
                    git_dir=self._tree.top_of(self._tree.origin) / ".git", top=self._tree.top_of(self._tree.path)
                )
        except LocumError as error:
            log.debug("The repository at %r is of no use: %s", repository, error)
        try:
            with self._git.empty_repository() as git_dir:
                return run(git_dir=git_dir, top=cwd)
        except LocumError as error:
            log.debug("Nothing in %r counts as ignored: %s", repository, error)
            return []

    def _run(self, arguments: Sequence[str], *, cwd: Path, stdin: bytes, git_dir: Path, top: Path) -> list[str]:
        arguments = [f"--git-dir={git_dir}", f"--work-tree={top}", *arguments]
        # check-ignore ends with 1 when nothing is ignored.
        done = self._git.run(arguments, cwd=cwd, stdin=stdin, accept=(0, 1), users_config=True)
        return os.fsdecode(done.stdout).split("\0")[:-1]
