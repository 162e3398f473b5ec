"""What a repository tracks. Git is asked again only when its index has changed."""

import os
import re
from dataclasses import dataclass
from functools import cached_property, lru_cache

from locum.bridge.system.cache import stamp
from locum.server.folder.git.runner import Git
from locum.server.folder.matching.path_text import normalize, parent_of

ENTRY_START = re.compile(rb"\0\d+ \w+ \d\t")
SUBMODULE = re.compile(rb"\x00160000 \w+ \d\t([^\0]*)")


@dataclass(frozen=True, eq=False)
class Tracked:
    """The entries of one index. All names are relative to the top of the working tree."""

    entries: bytes
    """As `git ls-files --stage -z` prints them, after a NUL."""

    @cached_property
    def submodules(self) -> list[str]:
        return sorted({os.fsdecode(name) for name in SUBMODULE.findall(self.entries)})

    @cached_property
    def folders(self) -> frozenset[str]:
        """Every folder that holds a tracked file at any depth, and "" for the top."""
        folders = {""}
        for parent in {parent_of(name) for name in self._names}:
            while parent not in folders:
                folders.add(parent)
                parent = parent_of(parent)
        return frozenset(folders)

    def has(self, name: str) -> bool:
        return normalize(name) in self._normalized

    @cached_property
    def _names(self) -> list[str]:
        return os.fsdecode(ENTRY_START.sub(b"\0", self.entries)).split("\0")[1:-1]

    @cached_property
    def _normalized(self) -> frozenset[str]:
        return frozenset(map(normalize, self._names))


def tracked(git: Git) -> Tracked:
    return _read_index(git, stamp(f"{git.dirs.own}/index"))


def tracked_but_ignored(git: Git) -> list[str]:
    """The tracked files that an ignore file matches, which a walk by the ignore files would miss."""
    index = tracked(git)
    ignore_files = [*exclude_files(git), *(f"{git.top}/{folder}/.gitignore" for folder in index.folders)]
    stamps = tuple(stamp(path) for path in ignore_files if os.access(path, os.F_OK))
    return _list_ignored(git, (index, stamps))


def exclude_files(git: Git) -> list[str]:
    """The ignore files outside the working tree. The first has the last word."""
    users = git.settings.get("core.excludesfile", f"{git.user_folder}/ignore")
    if users.startswith("~/"):
        users = git.env.get("HOME", "") + users[1:]
    return [os.path.normpath(f"{git.dirs.common}/info/exclude"), os.path.join(git.top, users)]


@lru_cache(maxsize=16)
def _read_index(git: Git, index_stamp: object) -> Tracked:
    return Tracked(b"\0" + git.run("ls-files", "--stage", "-z"))


@lru_cache(maxsize=16)
def _list_ignored(git: Git, stamps: object) -> list[str]:
    return git.names("ls-files", "--cached", "--ignored", "--exclude-standard", "-z")
