"""Matches paths against a list of gitignore patterns, whatever their case or Unicode form."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cached_property, lru_cache

from locum.server.folder import globs

# HFS+ skips these characters when it compares names.
IGNORABLE = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")


def normalize(text: str) -> str:
    """One spelling for all the spellings that some file system takes for the same name."""
    if text.isascii():
        return text.lower()
    decomposed = unicodedata.normalize("NFD", IGNORABLE.sub("", text))
    return unicodedata.normalize("NFC", decomposed.casefold())


def is_within(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or lies under it, judged by the text alone."""
    return f"{path}/".startswith(folder.rstrip("/") + "/")


def relative_to(path: str, folder: str) -> str:
    """The part of `path` after `folder`, which holds it."""
    return path[len(folder) :].lstrip("/")


class Patterns:
    """A list of gitignore patterns, of which the last that fits decides."""

    def __init__(self, lines: Sequence[str]) -> None:
        trimmed = (line if line.endswith("\\ ") else line.rstrip() for line in lines)
        self._patterns = [normalize(line) for line in trimmed if line and not line.startswith("#")]

    def verdict(self, relative: str, *, is_folder: bool) -> bool | None:
        """True if a pattern names this very path, False if a `!` pattern does, and None if none fits."""
        if not self._patterns:
            return None
        matcher = self._for_folders if is_folder else self._for_files
        index = matcher.last_fit(normalize(relative))
        if index < 0:
            return None
        return not self._patterns[index].startswith("!")

    @cached_property
    def _for_folders(self) -> "_Matcher":
        return _Matcher(dict(enumerate(self._patterns)))

    @cached_property
    def _for_files(self) -> "_Matcher":
        return _Matcher({index: each for index, each in enumerate(self._patterns) if not each.endswith("/")})


@lru_cache(maxsize=1024)
def compiled(lines: tuple[str, ...]) -> Patterns:
    return Patterns(lines)


class _Matcher:
    """Finds the last pattern that fits. Most patterns concern only a path's last name, which is far quicker to try."""

    def __init__(self, patterns: dict[int, str]) -> None:
        for_names = {}
        for_paths = {}
        for index, pattern in patterns.items():
            glob = pattern.removeprefix("!").removesuffix("/")
            if "/" in glob:
                for_paths[index] = globs.to_regex(glob)
            else:
                for_names[index] = globs.name_regex(glob)
        self._names = _Alternatives(for_names)
        self._paths = _Alternatives(for_paths)

    def last_fit(self, path: str) -> int:
        """The pattern's index, or -1."""
        return max(self._names.last_fit(path.rpartition("/")[2]), self._paths.last_fit(path))


class _Alternatives:
    """Numbered expressions, joined into one in which each ends in a group of its own."""

    def __init__(self, regexes: dict[int, str]) -> None:
        self._indexes = sorted(regexes, reverse=True)
        self._regex = re.compile("|".join(f"{regexes[index]}()" for index in self._indexes))

    def last_fit(self, text: str) -> int:
        match = self._regex.fullmatch(text)
        return self._indexes[match.lastindex - 1] if match and match.lastindex else -1
