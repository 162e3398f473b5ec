"""The one path check: what lies inside a folder, and is not hidden."""

import os
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from locum.bridge.errors import LocumError
from locum.server.folder import globs

HIDDEN = (
    ".git",
    ".env",
    ".env.*",
    "!.env.example",
    ".envrc",
    ".npmrc",
    ".netrc",
    ".pypirc",
    ".git-credentials",
    ".aws",
    ".gnupg",
    ".ssh",
    "*.tfstate",
    "*.tfstate.*",
    "id_rsa*",
    "id_dsa*",
    "id_ecdsa*",
    "id_ed25519*",
    "*.pem",
    "*.key",
    "*.p12",
    "*.pfx",
    "*.ppk",
    ".mcp.json",
    "settings.local.json",
)
MAX_PATH_BYTES = 4096
MAX_STEPS = 256
# HFS+ skips these when it compares names.
IGNORABLE = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")


def quoted(text: str) -> str:
    """A caller's text, fit for a message."""
    return repr(text if len(text) <= 200 else text[:200] + "...")


def _fold(text: str) -> str:
    """One spelling for all that some file system takes for the same name."""
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", IGNORABLE.sub("", text)).casefold())


def _contains(folder: str, path: str) -> bool:
    return f"{path}/".startswith(folder.rstrip("/") + "/")


@lru_cache(maxsize=64)
def _compile(patterns: tuple[str, ...], for_folders: bool) -> re.Pattern[str]:
    """One expression in which the last pattern that fits wins, and sets a group unless it is a `!` pattern."""
    choices = []
    for line in reversed(patterns):
        pattern = _fold(line if line.endswith("\\ ") else line.rstrip())
        if pattern and not pattern.startswith("#") and (for_folders or not pattern.endswith("/")):
            regex = globs.to_regex(pattern.removeprefix("!").removesuffix("/"))
            choices.append(regex if pattern.startswith("!") else f"{regex}()")
    return re.compile("|".join(choices))


@dataclass(frozen=True)
class _Rules:
    root: str
    patterns: tuple[str, ...]
    private: tuple[str, ...]

    def hide(self, path: str, is_folder: bool) -> bool:
        """Whether the last name of `path` is hidden. The folders above it are asked about separately."""
        if path == self.root or not _contains(self.root, path):
            return False
        fit = _compile(self.patterns, is_folder).fullmatch(_fold(path[len(self.root) :].lstrip("/")))
        return bool(fit and fit.lastindex)

    def is_private(self, path: str) -> bool:
        return f"{_fold(path)}/".startswith(self.private)


@dataclass(frozen=True)
class Folder:
    """A directory, with the rules of the root that it lies in."""

    path: Path
    _rules: _Rules

    @classmethod
    def root(cls, path: Path, hidden: Sequence[str], private: Sequence[Path]) -> "Folder":
        """`hidden` adds gitignore patterns to the defaults. Nothing in `private` can be reached, whatever they say."""
        real = os.path.realpath(path)
        own = tuple(_fold(os.path.realpath(each)).rstrip("/") + "/" for each in private)
        return cls(Path(real), _Rules(real, (*HIDDEN, *hidden), own))

    def resolve(self, text: str) -> Path:
        """The real path that `text` names, which need not exist. Raises LocumError if it is outside or hidden."""
        path = self._walk(_absolute(self.path, text), text)
        if not _contains(str(self.path), path):
            raise LocumError(
                "not_allowed", f"{quoted(text)} is outside the folder. Use a path inside it, relative to it."
            )
        return Path(path)

    def shows(self, name: str) -> bool:
        """Whether a file that a listing names may be shown. If it is a link, this judges only its own name."""
        path = os.path.join(self.path, name)
        try:
            # A listing follows no links, so a name that leads through one is not the file that was listed.
            direct = self._walk(os.path.dirname(path), name) == os.path.dirname(path)
        except LocumError:
            return False
        # The folder of a deleted file may be gone too, and then the walk cannot tell that it was one.
        hidden = self._rules.hide(path, is_folder=False) or self._rules.hide(os.path.dirname(path), is_folder=True)
        hidden = hidden or self._rules.is_private(path)
        return direct and _contains(str(self.path), os.path.normpath(path)) and not hidden

    def name_of(self, path: Path) -> str:
        return str(path.relative_to(self.path))

    @property
    def repository(self) -> Path | None:
        """The top of the git working tree that this folder is, or is part of."""
        place = str(self.path)
        while not (os.path.exists(f"{place}/.git/HEAD") or os.path.isfile(f"{place}/.git")):
            if place == "/":
                return None
            place = os.path.dirname(place)
        return Path(place)

    @property
    def is_repository(self) -> bool:
        return self.repository is not None

    def _walk(self, absolute: str, text: str) -> str:
        """Follow a path name by name, as the kernel would, and refuse it if any name on the way is hidden."""
        place, steps, ahead = "", 0, _names_backwards(absolute)
        while ahead:
            if (steps := steps + 1) + len(ahead) > MAX_STEPS:
                raise LocumError("bad_input", f"{quoted(text)} has too many links or folders in it. Use a direct path.")
            name = ahead.pop()
            place = place.rpartition("/")[0] if name == ".." else f"{place}/{name}"
            if self._rules.hide(place, is_folder=bool(ahead) or os.path.isdir(place)):
                raise LocumError("not_allowed", f"{quoted(text)} is hidden by the `hidden` setting. Go on without it.")
            try:
                target = os.readlink(place)
            except OSError:
                continue
            place = "" if target.startswith("/") else place.rpartition("/")[0]
            ahead += _names_backwards(target)
        if self._rules.is_private(place):
            raise LocumError("not_allowed", f"{quoted(text)} is Locum's own, and always hidden. Go on without it.")
        return place or "/"


def _names_backwards(path: str) -> list[str]:
    return [name for name in reversed(path.split("/")) if name not in ("", ".")]


def _absolute(start: Path, text: str) -> str:
    try:
        raw = os.fsencode(text)
    except UnicodeEncodeError:
        raw = None
    if raw is None or b"\0" in raw or len(raw) > MAX_PATH_BYTES:
        raise LocumError("bad_input", f"{quoted(text)} cannot be a path. Check its characters and its length.")
    spelled = os.fsdecode(raw)  # Escaped bytes that form a character must be judged as that character.
    return os.path.join(start, os.path.expanduser(spelled) if spelled.partition("/")[0] == "~" else spelled)


def locate(roots: Sequence[Folder], text: str, start: Folder | None = None) -> tuple[Folder, Path]:
    """The first root that holds `text`, and its real path. A relative one begins at `start`, or the first root."""
    if not roots:
        raise LocumError("not_allowed", f"There is no root to hold {quoted(text)}. The user can set `roots` (--root).")
    absolute = _absolute((start or roots[0]).path, text)
    for root in roots:
        if _contains(str(root.path), path := root._walk(absolute, text)):
            return root, Path(path)
    allowed = ", ".join(quoted(str(root.path)) for root in roots)
    raise LocumError(
        "not_allowed",
        f"{quoted(text)} is outside {allowed}. Use a path in there, or have the user add to `roots` (--root).",
    )


def enter(roots: Sequence[Folder], cwd: str) -> Folder:
    """The folder that a caller's `cwd` names."""
    root, path = locate(roots, cwd)
    if not os.path.isdir(path):
        raise LocumError("bad_input", f"{quoted(str(path))} is not a folder. Name one that exists, inside `roots`.")
    return replace(root, path=path)
