"""Works out what bringing some changes into a folder would write there, before anything is written."""

import os
import stat
from dataclasses import dataclass
from pathlib import Path

from locum.server.changes.git import ConversationGit
from locum.server.changes.merging.merge import Merged, merge
from locum.server.changes.stored.versions import Change, Contents, UnsavableError, Version, is_folder
from locum.server.folder.matching.path_text import folders_above, parent_of

NEW_FOLDER = Version(stat.S_IFDIR | 0o755)


@dataclass(frozen=True)
class WritePlan:
    """What to write. Each `before` is what the folder holds now, and is saved."""

    writes: list[Change]
    marked: list[str]
    """Files that `writes` gives conflict markers."""
    left_out: list[str]
    """Paths whose conflict no markers can show. They stay as they are."""

    @property
    def conflicts(self) -> list[str]:
        return sorted({*self.marked, *self.left_out})


def plan(root: Path, changes: list[Change], git: ConversationGit) -> WritePlan:
    return _Planner(root, git).plan(changes)


def still_holds(root: Path, write: Change, contents: Contents) -> bool:
    """Whether the path still holds what `write` expects to replace."""
    if not passes_only_folders(root, write.name):
        return write.before is None
    try:
        return contents.capture(root / write.name) == write.before
    except UnsavableError:
        return False


def passes_only_folders(root: Path, name: str) -> bool:
    """Whether all that is above `name` is a real folder. Nothing is ever read or written through a link."""
    return all(_is_real_folder(root / folder) for folder in folders_above(name))


def _is_real_folder(path: Path) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


class _Planner:
    """Merges each path by itself, and then makes sure that the results fit together as a tree."""

    def __init__(self, root: Path, git: ConversationGit) -> None:
        self._root = root
        self._git = git
        self._current: dict[str, Version | None] = {}
        self._wanted: dict[str, Version | None] = {}
        self._marked: set[str] = set()
        self._left_out: set[str] = set()

    def plan(self, changes: list[Change]) -> WritePlan:
        deleted = {change.name.casefold(): change.name for change in changes if change.after is None}
        for change in changes:
            self._merge(change, deleted.get(change.name.casefold(), change.name))
        children: dict[str, list[str]] = {}
        for name in sorted(self._wanted, reverse=True):
            self._keep_if_not_empty(name, children.get(name, []))
            children.setdefault(parent_of(name), []).append(name)
        for name in sorted(self._wanted):
            if self._wanted[name] not in (None, self._current[name]):
                self._provide_folders(name)
        writes = [Change(name, self._current[name], self._wanted[name]) for name in sorted(self._wanted)]
        return WritePlan(
            writes=[write for write in writes if write.before != write.after],
            marked=sorted(self._marked - self._left_out),
            left_out=sorted(self._left_out),
        )

    def _merge(self, change: Change, deleted_spelling: str) -> None:
        name = change.name
        if name in self._left_out:
            return
        if name not in self._current:
            try:
                self._current[name] = None if self._is_alias(name, deleted_spelling) else self._read(name)
            except UnsavableError:
                self._left_out.add(name)
                return
        start = self._wanted.get(name, self._current[name])
        merged = merge(start, change, self._git)
        self._wanted[name] = merged.version
        if merged == Merged(start, is_conflict=True):
            self._leave_out(name)
        elif merged.is_conflict:
            self._marked.add(name)

    def _is_alias(self, name: str, other: str) -> bool:
        """Where a file system ignores case, a file that is renamed to another case seems to be there already."""
        path = self._root / name
        return name != other and os.path.lexists(path) and path.name not in os.listdir(path.parent)

    def _read(self, name: str) -> Version | None:
        if not passes_only_folders(self._root, name):
            return None
        return self._git.storage.contents.capture(self._root / name)

    def _leave_out(self, name: str) -> None:
        self._wanted[name] = self._current[name]
        self._left_out.add(name)

    def _keep_if_not_empty(self, name: str, planned_children: list[str]) -> None:
        """A folder that holds anything else, such as a new file of the user's, is not removed."""
        if not is_folder(self._current[name]) or is_folder(self._wanted[name]):
            return
        children = [f"{name}/{child}" for child in os.listdir(self._root / name)]
        children += planned_children
        if all(child in self._wanted and self._wanted[child] is None for child in children):
            return
        if self._wanted[name] is None:
            self._wanted[name] = self._current[name]
        else:
            self._leave_out(name)

    def _provide_folders(self, name: str) -> None:
        for folder in folders_above(name):
            if folder not in self._wanted:
                try:
                    self._current[folder] = self._read(folder)
                except UnsavableError:
                    self._leave_out(name)
                    return
                self._wanted[folder] = self._current[folder]
            if self._wanted[folder] is None:
                self._wanted[folder] = NEW_FOLDER
            elif not is_folder(self._wanted[folder]):
                self._leave_out(name)
                return
