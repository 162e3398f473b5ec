"""Gathers the patches of a comparison, and sets aside what must not or cannot be shown. This blocks its thread."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from anyio import from_thread

from locum.bridge.errors import LocumError
from locum.server.folder.git import filters
from locum.server.folder.git.index import tracked
from locum.server.folder.git.layout import is_top
from locum.server.folder.git.runner import MAX_GIT_OUTPUT_BYTES
from locum.server.folder.matching.path_text import is_within
from locum.server.folder.paths import Folder
from locum.server.folder.review import patches
from locum.server.folder.review.comparison import Comparison, compare
from locum.server.folder.review.patches import FilePatch
from locum.server.folder.review.scope import Scope

# `git diff` would refresh the index, and git's own look into a submodule would run that submodule's filters.
DIFF_FLAGS = ("--find-renames", "--no-ext-diff", "--no-textconv", "--ignore-submodules=dirty")
UNMERGED = re.compile(rb"^\* Unmerged path (.*)\n", re.MULTILINE)
HIDDEN = "changed, but hidden"
RENAMED_HIDDEN = "renamed from or to a hidden file"


@dataclass(frozen=True)
class Omission:
    """A file whose patch is not shown."""

    name: str
    reason: str
    is_change: bool = True
    """False if the file may well be unchanged."""


@dataclass
class Diff:
    """The changes in a folder. All names are relative to it."""

    folder: Folder
    patches: list[FilePatch] = field(default_factory=list)
    omissions: list[Omission] = field(default_factory=list)
    submodules: list[str] = field(default_factory=list)
    """Those whose uncommitted changes are among the patches."""

    def add(self, file_patches: Iterable[FilePatch]) -> None:
        """Every patch comes in here, through the path check."""
        for patch in file_patches:
            from_thread.check_cancelled()
            hidden = [name for name in patch.names if not self.folder.shows(name)]
            if not hidden:
                self.patches.append(patch)
                continue
            self.omit_hidden(hidden)
            self.omissions += [Omission(name, RENAMED_HIDDEN) for name in patch.names if name not in hidden]

    def omit_hidden(self, names: Iterable[str]) -> None:
        self.omissions += [Omission(name, HIDDEN) for name in names if not self.folder.is_private(name)]

    def add_comparison(self, scope: Scope, comparison: Comparison) -> None:
        if comparison.new == "files":
            self._add_work_tree(_on_disk(scope), comparison)
            self._add_submodules(scope)
        elif comparison.new == "index":
            self.add(self._tracked_patches(scope, comparison))
        else:
            self.add(self._tracked_patches(replace(scope, git=scope.git.without_index()), comparison))
        self.patches.sort(key=lambda patch: os.fsencode(patch.name))

    def _tracked_patches(self, scope: Scope, comparison: Comparison) -> list[FilePatch]:
        prefixes = (f"--src-prefix=a/{scope.nested_prefix}", f"--dst-prefix=b/{scope.nested_prefix}")
        relative = f"--relative={scope.folder_prefix}"
        output = scope.git.run(*_diff_command(comparison, "--patch", relative, *prefixes), scope.pathspec)
        if comparison.new == "index":
            for name in UNMERGED.findall(output):
                self.omissions.append(Omission(scope.to_folder(os.fsdecode(name)), "has an unresolved conflict"))
            output = UNMERGED.sub(b"", output)
        found = list(patches.split_by_file(output))
        if scope.nested_prefix:
            found = [patch.beneath(scope.nested_prefix) for patch in found]
        if scope.name and any(patch.status in "AD" for patch in found):
            renamed = self._renamed_with_hidden(scope, comparison)
            self.omissions += [Omission(patch.name, RENAMED_HIDDEN) for patch in found if patch.name in renamed]
            found = [patch for patch in found if patch.name not in renamed]
        return found

    def _renamed_with_hidden(self, scope: Scope, comparison: Comparison) -> set[str]:
        """With a `path`, git sees only one end of a rename, and would show a hidden file's content as new."""
        options = ("--name-status", "--diff-filter=R", "-z", f"--relative={scope.folder_prefix}")
        fields = [scope.nested_prefix + each for each in scope.git.names(*_diff_command(comparison, *options))]
        pairs = zip(fields[1::3], fields[2::3], strict=True)
        return {name for pair in pairs if not all(map(self.folder.shows, pair)) for name in pair}

    def _add_work_tree(self, scope: Scope, comparison: Comparison) -> None:
        # Listing the new files takes git as long as comparing the tracked ones.
        others = ("ls-files", "--others", "--exclude-standard", "-z", "--", scope.pathspec)
        listing = scope.git.in_background(lambda git: git.names(*others))
        found = self._tracked_patches(scope, comparison)
        if self.folder.is_draft:
            found = [patch for patch in found if not self._is_left_out_of_copy(patch)]
        self.add(self._without_filtered(scope, found))
        self._add_new_files([scope.to_folder(name) for name in listing.result()])

    def _is_left_out_of_copy(self, patch: FilePatch) -> bool:
        is_withheld = not self.folder.shows(patch.name) or is_top(f"{self.folder.origin}/{patch.name}")
        return patch.status == "D" and is_withheld and os.path.lexists(self.folder.origin / patch.name)

    def _without_filtered(self, scope: Scope, found: list[FilePatch]) -> Iterator[FilePatch]:
        modified = [scope.to_repository(patch.name) for patch in found if patch.status in "MR"]
        filter_names = filters.filters_of(scope.git, modified)
        for patch in found:
            name = scope.to_repository(patch.name)
            if name not in filter_names or not patch.old_blob:
                yield patch
                continue
            verdict = filters.judge(scope.git, name, patch.old_blob)
            behind = f"behind the filter {filter_names[name]!r}, which is not run"
            if verdict == "changed":
                self.omissions.append(Omission(patch.name, f"changed, but {behind}"))
            elif verdict == "unknown":
                self.omissions.append(Omission(patch.name, f"perhaps only touched; it is {behind}", is_change=False))

    def _add_new_files(self, names: list[str]) -> None:
        room = MAX_GIT_OUTPUT_BYTES
        for name in names:
            from_thread.check_cancelled()
            if not self.folder.shows(name):
                self.omit_hidden([name])
            elif name.endswith("/"):
                self.omissions.append(Omission(name, "a new repository of its own; give a `path` inside it"))
            elif room <= 0:
                self.omissions.append(Omission(name, "new, but the diff is too large; give it as `path`"))
            else:
                room -= self._add_new_file(name)

    def _add_new_file(self, name: str) -> int:
        """Returns the size of its patch."""
        try:
            patch = patches.new_file_patch(self.folder.path / name, name)
        except (LocumError, OSError):
            self.omissions.append(Omission(name, "new, but too large or unreadable; try read_file"))
            return 0
        self.patches.append(patch)
        return len(patch.data)

    def _add_submodules(self, scope: Scope) -> None:
        for submodule in tracked(scope.git).submodules:
            name = scope.to_folder(submodule)
            is_in_scope = scope.pathspec == "." or is_within(submodule, scope.pathspec)
            if not is_in_scope or not is_top(f"{self.folder.origin}/{name}") or not self.folder.shows(f"{name}/"):
                continue
            before = len(self.patches)
            try:
                inner = scope.submodule(name)
                self.add_comparison(inner, compare(inner.git, "HEAD"))
            except LocumError as error:
                self.omissions.append(Omission(name, f"a submodule that was not read. {error.cause}", is_change=False))
            if len(self.patches) > before:
                self.submodules.append(name)


def _diff_command(comparison: Comparison, *options: str) -> list[str]:
    if comparison.new == "files":
        return ["diff-index", *DIFF_FLAGS, *options, comparison.old, "--"]
    if comparison.new == "index":
        return ["diff-index", "--cached", "--ita-invisible-in-index", *DIFF_FLAGS, *options, comparison.old, "--"]
    return ["diff-tree", "-r", *DIFF_FLAGS, *options, comparison.old, comparison.new, "--"]


def _on_disk(scope: Scope) -> Scope:
    """`scope`, with a draft's copy as its working tree. The copy lies as deep in that tree as the original does."""
    if not scope.folder.is_draft:
        return scope
    way_up = os.path.relpath(scope.git.top, scope.folder.origin)
    return replace(scope, git=scope.git.working_in(Path(os.path.normpath(scope.folder.path / way_up))))
