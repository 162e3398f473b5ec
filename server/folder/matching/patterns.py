"""Matches paths against a list of gitignore patterns, whatever their case or Unicode form."""

import re
from collections.abc import Sequence
from functools import cached_property, lru_cache

from locum.server.folder.matching import globs
from locum.server.folder.matching.path_text import normalize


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

    def fitting(self, prefix: str, names: Sequence[str]) -> set[str]:
        """Those of a folder's entries that some pattern fits, as a file or as a folder. `prefix` leads to them."""
        return self._for_folders.fitting(normalize(prefix), {name: normalize(name) for name in names})

    @cached_property
    def _for_folders(self) -> "_Matcher":
        return _Matcher(dict(enumerate(self._patterns)))

    @cached_property
    def _for_files(self) -> "_Matcher":
        return _Matcher({index: each for index, each in enumerate(self._patterns) if not each.endswith("/")})


@lru_cache(maxsize=1024)
def compiled(lines: tuple[str, ...]) -> Patterns:
    return Patterns(lines)


@lru_cache(maxsize=1024)
def ignore_patterns(text: str) -> Patterns:
    return compiled(tuple(text.splitlines()))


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

    def fitting(self, prefix: str, spellings: dict[str, str]) -> set[str]:
        return self._names.fitting("", spellings) | self._paths.fitting(prefix, spellings)


class _Alternatives:
    """Numbered expressions, joined into one in which each ends in a group of its own."""

    def __init__(self, regexes: dict[int, str]) -> None:
        self._indexes = sorted(regexes, reverse=True)
        self._regex = re.compile("|".join(f"{regexes[index]}()" for index in self._indexes))

    def last_fit(self, text: str) -> int:
        match = self._regex.fullmatch(text)
        return self._indexes[match.lastindex - 1] if match and match.lastindex else -1

    def fitting(self, prefix: str, spellings: dict[str, str]) -> set[str]:
        if not self._indexes:
            return set()
        fits = self._regex.fullmatch
        return {name for name, spelling in spellings.items() if fits(prefix + spelling)}
