"""The one path check: a path must lie inside a folder, and must not be hidden."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from locum.bridge.errors import LocumError
from locum.server.folder.hidden import HiddenRules, is_within

MAX_PATH_BYTES = 4096
MAX_NAMES_FOLLOWED = 256
MAX_QUOTED_CHARACTERS = 200


def quoted(text: str) -> str:
    """A caller's text, shortened and escaped for use in a message."""
    if len(text) > MAX_QUOTED_CHARACTERS:
        text = text[:MAX_QUOTED_CHARACTERS] + "..."
    return repr(text)


@dataclass(frozen=True)
class Folder:
    """A directory, with the rules of the root that it lies in."""

    path: Path
    _rules: HiddenRules

    @classmethod
    def root(
        cls,
        path: Path,
        hidden: Sequence[str],
        private: Sequence[Path],
        *,
        env: Mapping[str, str] | None = None,
        state_dir: Path | None = None,
    ) -> "Folder":
        """`hidden` adds gitignore patterns to the defaults. No pattern can make a path in `private` reachable."""
        real = os.path.realpath(path)
        return cls(Path(real), HiddenRules.for_root(real, hidden, private))

    def resolve(self, text: str) -> Path:
        """The real path that `text` names, which need not exist. Raises LocumError if it is outside or hidden."""
        path = self._walk(_absolute(self.path, text), text)
        if not is_within(path, str(self.path)):
            raise LocumError(
                "not_allowed", f"{quoted(text)} is outside the folder.", "Use a path inside it, relative to it."
            )
        return Path(path)

    def shows(self, name: str) -> bool:
        """Whether a file that a listing names may be shown. A link is judged by its own name only."""
        path = os.path.join(self.path, name)
        parent = os.path.dirname(path)
        try:
            real_parent = self._walk(parent, name)
        except LocumError:
            return False
        # A listing follows no links, so a name that leads through one is not the file that was listed.
        if real_parent != parent:
            return False
        # The parent of a deleted file may be gone too, and then the walk cannot tell that it was a folder.
        if self._rules.hides(parent, is_folder=True):
            return False
        if self._rules.hides(path, is_folder=False) or self._rules.is_private(path):
            return False
        return is_within(os.path.normpath(path), str(self.path))

    @property
    def origin(self) -> Path:
        """Where the user has this folder. It differs from `path` only in a draft."""
        return self.path

    def copy_at(self, path: Path) -> "Folder":
        """This folder as a draft has it at `path`, under the same rules."""
        raise NotImplementedError

    def exempting(self, is_made_by_agent: Callable[[Path], bool]) -> "Folder":
        """This folder as a conversation sees it: a file of its own making is not hidden for being ignored."""
        return self

    def masks(self, name: str, *, is_folder: bool) -> bool:
        """Whether the sandbox masks an untracked file or folder, judged by the last part of `name` alone."""
        return self._rules.hides(os.path.join(self.path, name), is_folder=is_folder)

    def before_change(self, path: Path | None) -> None:
        """Called before an agent changes `path`, or with None before its command, so that no rule is loosened."""

    def name_of(self, path: Path) -> str:
        """`path`, relative to this folder."""
        return str(path.relative_to(self.path))

    @property
    def repository(self) -> Path | None:
        """The top of the git working tree that this folder is, or is part of."""
        for folder in (self.path, *self.path.parents):
            # In a linked working tree or a submodule, .git is a file.
            if os.path.exists(folder / ".git/HEAD") or os.path.isfile(folder / ".git"):
                return folder
        return None

    @property
    def is_repository(self) -> bool:
        return self.repository is not None

    def _walk(self, absolute: str, text: str) -> str:
        """Follow a path name by name, as the kernel would, and refuse it if any name on the way is hidden.

        `text` is the path as the caller spelled it, for messages.
        """
        current = ""
        followed = 0
        remaining = _names_backwards(absolute)
        while remaining:
            followed += 1
            if followed + len(remaining) > MAX_NAMES_FOLLOWED:
                raise LocumError(
                    "bad_input", f"{quoted(text)} has too many links or folders in it.", "Use a direct path."
                )
            name = remaining.pop()
            current = _parent(current) if name == ".." else f"{current}/{name}"
            is_folder = bool(remaining) or os.path.isdir(current)
            if self._rules.hides(current, is_folder=is_folder):
                raise LocumError(
                    "not_allowed", f"{quoted(text)} is hidden by the `hidden` setting.", "Go on without it."
                )
            try:
                target = os.readlink(current)
            except OSError:
                continue  # The name is not a link.
            current = "" if target.startswith("/") else _parent(current)
            remaining += _names_backwards(target)
        if self._rules.is_private(current):
            raise LocumError("not_allowed", f"{quoted(text)} is Locum's own, and always hidden.", "Go on without it.")
        return current or "/"


def locate(roots: Sequence[Folder], text: str, start: Folder | None = None) -> tuple[Folder, Path]:
    """The first root that holds `text`, and its real path. A relative path begins at `start`, or the first root."""
    if not roots:
        raise LocumError(
            "not_allowed", f"There is no root to hold {quoted(text)}.", "The user can set `roots` (--root)."
        )
    start = start or roots[0]
    absolute = _absolute(start.path, text)
    for root in roots:
        path = root._walk(absolute, text)
        if is_within(path, str(root.path)):
            return root, Path(path)
    allowed = ", ".join(quoted(str(root.path)) for root in roots)
    raise LocumError(
        "not_allowed",
        cause=f"{quoted(text)} is outside {allowed}.",
        advice="Use a path in there, or have the user add to `roots` (--root).",
    )


def enter(roots: Sequence[Folder], cwd: str) -> Folder:
    """The folder that a caller's `cwd` names."""
    root, path = locate(roots, cwd)
    if not os.path.isdir(path):
        raise LocumError("bad_input", f"{quoted(str(path))} is not a folder.", "Name one that exists, inside `roots`.")
    return replace(root, path=path)


def _names_backwards(path: str) -> list[str]:
    return [name for name in reversed(path.split("/")) if name not in ("", ".")]


def _parent(path: str) -> str:
    return path.rpartition("/")[0]


def _absolute(start: Path, text: str) -> str:
    if not _can_be_path(text):
        raise LocumError("bad_input", f"{quoted(text)} cannot be a path.", "Check its characters and its length.")
    # Escaped bytes that form a character must be judged as that character.
    path = os.fsdecode(os.fsencode(text))
    if path == "~" or path.startswith("~/"):
        path = os.path.expanduser(path)
    return os.path.join(start, path)


def _can_be_path(text: str) -> bool:
    try:
        raw = os.fsencode(text)
    except UnicodeEncodeError:
        return False
    return b"\0" not in raw and len(raw) <= MAX_PATH_BYTES
