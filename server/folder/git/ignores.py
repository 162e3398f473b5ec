"""Works out what git ignores, from any versions of its ignore files."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from locum.bridge.errors import LocumError
from locum.server.folder import names
from locum.server.folder.git.index import Tracked, exclude_files, tracked
from locum.server.folder.git.layout import is_top, top_above
from locum.server.folder.git.runner import Git
from locum.server.folder.matching.path_text import is_within, relative_to
from locum.server.folder.matching.patterns import Patterns, ignore_patterns

# No pattern singles out this name, so it is ignored only where everything is.
ANY_NAME = "\x01"


@dataclass(frozen=True)
class WorkTree:
    """A git working tree or, outside any, the root."""

    top: str
    git: Git | None
    """None outside a repository, or if git does not work. Then nothing counts as tracked."""

    @property
    def tracked(self) -> Tracked:
        try:
            return tracked(self.git) if self.git else Tracked(b"")
        except LocumError:
            return Tracked(b"")


@dataclass(frozen=True)
class _IgnoreFile:
    """The versions of one ignore file, and the folder in which its patterns start."""

    folder: str
    versions: Sequence[Patterns]


@dataclass(frozen=True)
class _Place:
    """What decides about the entries of one folder."""

    tree: WorkTree
    ignore_files: Sequence[_IgnoreFile]
    """The nearest comes first."""
    is_ignored: bool = False


class GitIgnores:
    """Answers for absolute paths under one root. It reads each ignore file once, so it is soon out of date."""

    def __init__(
        self, root: str, env: Mapping[str, str], versions: Callable[[str], Sequence[str]], *, as_one_tree: bool = False
    ) -> None:
        """`versions` gives the texts of an ignore file. A path is ignored if it is with any choice among them.

        With `as_one_tree`, a working tree inside the root counts as an ordinary folder.
        """
        self._as_one_tree = as_one_tree
        self._root = root
        self._env = env
        self._versions = versions
        self._places: dict[str, _Place] = {}
        self._tracked: dict[str, Tracked] = {}

    def matches(self, path: str, *, is_folder: bool) -> bool:
        """Whether the ignore files name `path` or a folder above it, even if it is tracked."""
        return _matches(self._place(os.path.dirname(path)), path, is_folder)

    def matches_all_in(self, folder: str) -> bool:
        return self.matches(f"{folder}/{ANY_NAME}", is_folder=False)

    def tracks(self, path: str) -> bool:
        tree = self.tree_of(os.path.dirname(path))
        if tree.top not in self._tracked:
            self._tracked[tree.top] = tree.tracked
        return self._tracked[tree.top].has(relative_to(path, tree.top))

    def tree_of(self, folder: str) -> WorkTree:
        return self._place(folder).tree

    def owns(self, tree: WorkTree, folder: str) -> bool:
        """False for a folder that only happens to lie in a working tree, such as one of dotfiles in the home."""
        if folder == tree.top:
            return True
        home = os.path.realpath(self._env.get("HOME", "/"))
        if not is_within(home, tree.top) and not self.matches_all_in(folder):
            return True
        return relative_to(folder, tree.top) in tree.tracked.folders

    def _place(self, folder: str) -> _Place:
        if folder not in self._places:
            self._places[folder] = self._find_place(folder)
        return self._places[folder]

    def _find_place(self, folder: str) -> _Place:
        own = self._ignore_file(folder, os.path.join(folder, names.GITIGNORE))
        if self._starts_a_tree(folder):
            git = self._open(folder)
            excludes = [self._ignore_file(folder, path) for path in exclude_files(git)] if git else []
            return _Place(WorkTree(folder, git), [own, *excludes])
        alone = _Place(WorkTree(folder, None), [own])
        if folder == "/" or (folder == self._root and not top_above(folder)):
            return alone
        parent = self._place(os.path.dirname(folder))
        place = _Place(parent.tree, [own, *parent.ignore_files], _matches(parent, folder, True))
        if folder == self._root:
            self._places[folder] = place  # `owns` asks about this folder's entries.
            return place if self.owns(place.tree, folder) else alone
        return place

    def _starts_a_tree(self, folder: str) -> bool:
        if self._as_one_tree and not is_within(self._root, folder):
            return False
        return is_top(folder)

    def _ignore_file(self, folder: str, path: str) -> _IgnoreFile:
        return _IgnoreFile(folder, [ignore_patterns(text) for text in self._versions(path)])

    def _open(self, top: str) -> Git | None:
        try:
            return Git.open(Path(top), self._env)
        except LocumError:
            return None


def _matches(place: _Place, path: str, is_folder: bool) -> bool:
    if place.is_ignored:
        return True
    for ignore_file in place.ignore_files:
        relative = relative_to(path, ignore_file.folder)
        verdicts = [patterns.verdict(relative, is_folder=is_folder) for patterns in ignore_file.versions]
        if True in verdicts:
            return True
        if None not in verdicts:
            return False
    return False
