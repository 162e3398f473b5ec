"""Asks git which files of a tree it ignores."""

import logging
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from locum.bridge.errors import LocumError
from locum.server.changes.git import ConversationGit
from locum.server.changes.tracking.tree import Tree
from locum.server.folder.matching.path_text import folders_above, parent_of

log = logging.getLogger(__name__)

# Unless git tracks them, these count as ignored even in a project that has no .gitignore.
ALWAYS_IGNORED = ("__pycache__/", "node_modules/", ".venv/")
LIST_IGNORED = (
    *("ls-files", "-z", "--others", "--ignored", "--directory", "--exclude-standard"),
    *(f"--exclude={pattern}" for pattern in ALWAYS_IGNORED),
)


class IgnoreRules:
    """What git ignores in a tree, by the rules of the nearest repository. Git is asked once, when first needed."""

    def __init__(self, tree: Tree, git: ConversationGit) -> None:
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
                git_dir = self._tree.top_of(self._tree.origin) / ".git"
                return run(git_dir=git_dir, top=self._tree.top_of(self._tree.path))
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
