"""The part of a repository that one call looks at."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from anyio import from_thread

from locum.bridge.errors import LocumError
from locum.server.folder.git.layout import is_top
from locum.server.folder.git.runner import USE_OTHER_TOOLS, Git
from locum.server.folder.matching.path_text import prefix_in
from locum.server.folder.paths import Folder


@dataclass(frozen=True)
class Scope:
    """A folder, or a path in it, and the repository that holds it. Use it in a worker thread."""

    folder: Folder
    git: Git
    name: str = ""
    """The path that was asked about, relative to the folder."""
    folder_prefix: str = ""
    """The way from the top of the repository down to the folder, ending in a slash."""
    nested_prefix: str = ""
    """The way from the folder down to the top of a repository inside it, ending in a slash."""

    @classmethod
    def open(cls, folder: Folder, env: Mapping[str, str], name: str) -> "Scope":
        """`name` has passed the path check. Inside a submodule, it belongs to the submodule's repository."""
        for parent in Path(name).parents[:-1]:
            if is_top(f"{folder.origin}/{parent}"):
                return cls(folder, _open_git(folder.origin / parent, env), name, nested_prefix=f"{parent}/")
        top = folder.repository
        if top is None:
            raise LocumError("bad_input", "The folder is not in a git repository.", USE_OTHER_TOOLS)
        prefix = prefix_in(top, folder.origin)
        return cls(folder, _open_git(top, env), name, folder_prefix=prefix)

    def submodule(self, name: str) -> "Scope":
        """All of the submodule that the folder has at `name`."""
        git = _open_git(self.folder.origin / name, self.git.env)
        return Scope(self.folder, git, nested_prefix=f"{name}/")

    @property
    def pathspec(self) -> str:
        return self.to_repository(self.name).rstrip("/") or "."

    @property
    def log_paths(self) -> list[str]:
        """The end of a `git log` command. Any pathspec, even ".", would drop merges and empty commits."""
        return ["--"] if self.pathspec == "." else ["--", self.pathspec]

    def to_repository(self, name: str) -> str:
        return self.folder_prefix + name.removeprefix(self.nested_prefix)

    def to_folder(self, name: str) -> str:
        return self.nested_prefix + name.removeprefix(self.folder_prefix)


def checked_name(folder: Folder, path: str) -> str:
    """The name of `path` in the folder, or "" for the folder itself. A link stands for itself, as it does to git."""
    name = folder.name_of(folder.resolve(path))
    parent, last = os.path.split(path)
    if last not in ("", ".", "..") and name != ".":
        unfollowed = folder.resolve(parent) / last
        if unfollowed.is_symlink():
            return folder.name_of(unfollowed)
    return "" if name == "." else name


def _open_git(top: Path, env: Mapping[str, str]) -> Git:
    return replace(Git.open(top, env), check_cancelled=from_thread.check_cancelled)
