"""Finds a working tree's git folders, and what they track. A command can forge a `.git`, so none is taken on trust."""

import logging
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from locum.bridge.errors import LocumError
from locum.bridge.system import files
from locum.bridge.system.cache import digest
from locum.server.folder.git.index import tracked
from locum.server.folder.git.layout import top_above
from locum.server.folder.git.runner import Git

log = logging.getLogger(__name__)

MAX_CONFIG_BYTES = 1_000_000


def read_config(path: Path) -> str:
    """The text of a small regular file, or nothing."""
    if os.path.isfile(path):
        with suppress(OSError), path.open("rb") as file:
            return os.fsdecode(file.read(MAX_CONFIG_BYTES))
    return ""


def working_tree_of(folder: Path) -> Path | None:
    top = top_above(str(folder))
    return Path(top) if top else None


def git_folder(tree: Path) -> Path:
    """The real folder that the `.git` of a working tree is, or claims to be."""
    pointer = read_config(tree / ".git").removeprefix("gitdir:").strip().replace("\0", "")
    return Path(os.path.realpath(tree / (pointer or ".git")))


def shared_git_folder(tree: Path) -> Path | None:
    """The folder that holds the history of a linked working tree or a submodule, if it points back at `tree`."""
    folder = git_folder(tree)
    if folder.parent.name == "worktrees" and _leads_to(folder, read_config(folder / "gitdir"), tree / ".git"):
        return folder.parent.parent
    worktree = re.search(r'^\s*worktree *= *"?([^"\n]+)', read_config(folder / "config"), re.MULTILINE)
    if worktree and _leads_to(folder, worktree[1], tree):
        return folder
    return None


def config_files(folder: Path) -> Iterator[Path]:
    """The config files of a git folder, of its linked working trees, and of its submodules."""
    for parent, folders, names in os.walk(folder):
        for name in {"config", "config.worktree"}.intersection(names):
            if not os.path.islink(f"{parent}/{name}"):
                yield Path(parent, name)
        if "HEAD" in names:
            folders[:] = {"modules", "worktrees"}.intersection(folders)


@dataclass(frozen=True)
class TrackedFiles:
    """Tells which files git tracks. Those stay unmasked, since `git show` reads them and `git diff` needs them."""

    records: Path
    """Holds a file for each name that was ever masked, which says what repository it lay in."""
    env: Mapping[str, str]

    def tracks(self, path: Path) -> bool:
        """Whether git tracks the file, or any file in the folder.

        A command could run `git init` and enter a masked name in the new index. So a name that was once masked
        can be tracked only by the repository that it had then, which no command can write to.
        """
        tree = working_tree_of(path.parent)
        owner = _identity(tree)
        record = self.records / digest(path)
        owner_when_masked = read_config(record)
        if owner_when_masked not in ("", owner):
            return False
        if tree and self._is_in_index(tree, str(path.relative_to(tree))):
            return True
        if not owner_when_masked:
            files.write_private(record, owner)
        return False

    def _is_in_index(self, tree: Path, name: str) -> bool:
        try:
            index = tracked(Git.open(tree, self.env))
        except LocumError as error:
            log.info("Cannot list what %r tracks, so its hidden files are masked: %s", str(tree), error.cause)
            return False
        return index.has(name) or name in index.folders


def _identity(tree: Path | None) -> str:
    if tree is None:
        return "none"
    return digest(tree, git_folder(tree))


def _leads_to(start: Path, text: str, expected: Path) -> bool:
    if not text.strip() or "\0" in text:
        return False
    return os.path.normpath(start / text.strip()) == str(expected)
