"""Looks through a tree for what a command must not read or change."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from locum.bridge.errors import LocumError
from locum.server.folder import names
from locum.server.folder.paths import Folder
from locum.server.sandbox.repositories import TrackedFiles

# These hold other people's code, which needs its own `*.pem` files. They are known by name alone, because a
# command could add a marker such as pyvenv.cfg to any folder.
LIBRARY_FOLDERS = frozenset(
    {"node_modules", "site-packages", "dist-packages", "__pycache__", ".mypy_cache", ".ruff_cache", ".pytest_cache"}
)
# The time that bubblewrap takes grows with the square of this number.
MAX_MASKS = 500
MAX_NAMES = 2_000_000


@dataclass(frozen=True)
class MaskTree:
    """A folder to look through for masks. All names are relative to it."""

    path: Path
    origin: Path
    """Where the user has it, which differs from `path` in a draft."""
    rules: Mapping[str, Folder]
    """Each folder whose rules apply, by the start that the names in it share: nothing, or a path and a slash."""
    skipped: frozenset[str]

    def masks(self, name: str, *, is_folder: bool) -> bool:
        return any(_is_masked(folder, rest, is_folder) for folder, rest in self._rules_for(name))

    def candidates(self, prefix: str, last_names: Sequence[str]) -> set[str]:
        """Those of a folder's entries that `masks` could be true for."""
        found: set[str] = set()
        for folder, rest in self._rules_for(prefix):
            found |= folder.mask_candidates(rest, tuple(last_names))
        return found

    def _rules_for(self, name: str) -> list[tuple[Folder, str]]:
        return [(folder, name.removeprefix(start)) for start, folder in self.rules.items() if name.startswith(start)]


@dataclass
class Findings:
    """The names in a tree that need a rule of their own."""

    masked: list[str] = field(default_factory=list)
    git: list[str] = field(default_factory=list)


def _is_masked(folder: Folder, name: str, is_folder: bool) -> bool:
    """In a build folder, a name such as `libtoken.a` is no credential, so only what the tools hide is masked."""
    if not folder.masks(name, is_folder=is_folder):
        return False
    if set(name.split("/")[:-1]).isdisjoint(names.DEPENDENCY_FOLDERS):
        return True
    return not folder.shows(f"{name}/any" if is_folder else name)


def find(tree: MaskTree, tracked: TrackedFiles) -> Findings:
    """What to mask in a tree, and each `.git` in it."""
    walked = walk(tree)
    found = Findings(git=walked.git)
    pending = walked.masked
    seen = set()
    while pending:
        name = pending.pop()
        if name in seen:
            continue
        seen.add(name)
        pending += _judge(tree, name, found, is_tracked=tracked.tracks(tree.origin / name))
        if len(found.masked) > MAX_MASKS:
            raise LocumError(
                "limit",
                cause=f"The sandbox would have to mask over {MAX_MASKS} files here, such as {name!r}.",
                advice="The user can add the folder that holds them to `hidden`, or lift their pattern there with `!`.",
            )
    found.masked.sort()
    return found


def walk(tree: MaskTree, check_cancelled: Callable[[], None] = lambda: None) -> Findings:
    """Every `.git`, and every name that is masked unless git tracks it. No link is followed."""
    found = Findings()
    is_copy = tree.path != tree.origin
    pending = [""]
    count = 0
    while pending:
        check_cancelled()
        prefix = pending.pop()
        entries = _entries(tree.path, prefix)
        if entries is None:
            # A command could make the folder readable again, after the walk has missed what it holds.
            found.masked.append(prefix.rstrip("/"))
            continue
        count += len(entries)
        if count > MAX_NAMES:
            raise LocumError("limit", f"The folder holds over {MAX_NAMES:,} files.", "Share a smaller one.")
        # A draft's copy has none of the user's repositories, its submodules included.
        if ".git" in entries or (is_copy and os.path.lexists(f"{tree.origin}/{prefix}.git")):
            found.git.append(f"{prefix}.git")
        candidates = tree.candidates(prefix, list(entries))
        for last_name, entry in entries.items():
            is_candidate = last_name in candidates
            if not is_candidate and entry.is_file(follow_symlinks=False):
                continue
            name = prefix + last_name
            is_folder = entry.is_dir(follow_symlinks=False)
            if name in tree.skipped or last_name == ".git":
                continue
            if is_candidate and tree.masks(name, is_folder=is_folder):
                found.masked.append(name)
            elif is_folder:
                if last_name not in LIBRARY_FOLDERS:
                    pending.append(name + "/")
            elif entry.is_symlink():
                if is_candidate and tree.masks(name, is_folder=True) and os.path.isdir(entry):
                    found.masked.append(name)
            elif not entry.is_file():
                found.masked.append(name)  # A socket or a pipe leads to a program outside the sandbox.
    return found


def _judge(tree: MaskTree, name: str, found: Findings, *, is_tracked: bool) -> list[str]:
    """Mask `name`, or return the names that stand in for it."""
    path = tree.path / name
    if os.path.islink(path):
        # A link cannot be mounted over, so what it leads to is masked.
        real = Path(os.path.realpath(path))
        if is_tracked or tree.path not in real.parents or not os.path.exists(real):
            return []
        return [str(real.relative_to(tree.path))]
    if not is_tracked:
        found.masked.append(name)
    elif os.path.isdir(path):
        entries = _entries(tree.path, name + "/")
        if entries is None:
            found.masked.append(name)
            return []
        if ".git" in entries:
            found.git.append(f"{name}/.git")
        return [f"{name}/{each}" for each in entries if each != ".git"]
    return []


def _entries(top: Path, prefix: str) -> Mapping[str, os.DirEntry[str]] | None:
    """What a folder holds, or None if it cannot be read."""
    path = f"{top}/{prefix}"
    try:
        with os.scandir(path) as entries:
            found = {entry.name: entry for entry in entries}
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError:
        return None
    return found if os.access(path, os.X_OK) else None
