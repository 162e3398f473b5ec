"""Expanding a style's values: `{placeholders}`, `${VARIABLES:-defaults}`, and keys copied from the user's files."""

import copy
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path
from typing import Any

from locum.bridge.errors import LocumError
from locum.bridge.style.schema import Lookup
from locum.bridge.system import files
from locum.bridge.system.cache import stamp
from locum.bridge.system.jsondata import dig, merge

# All forms are replaced in one pass, so that a value that was put in is never expanded in its turn.
PLACEHOLDER = re.compile(
    r"""
      ^~(?=/|$)
    | \$\{ (?P<variable>\w+) (?: :- (?P<default>[^}]*) )? \}
    | \{literal: (?P<literal>[^{}]+) \}
    | (?P<comma>,?) \{ (?P<name>\w+) \}
    """,
    re.VERBOSE,
)
ESCAPED_KEY = re.compile(r"\$\$\w+")
COPY_DIRECTIVES = ("$from", "$keys", "$paths")
DIRECTIVES = (*COPY_DIRECTIVES, "$list")


def pick(document: Any, patterns: list[list[str]]) -> Any:
    """Keep only the keys that `patterns` name. Each pattern is a path of keys, which may hold wildcards."""
    if [] in patterns:
        return document
    if not isinstance(document, dict):
        return {}
    picked = {}
    for key, value in document.items():
        remainders = [rest for first, *rest in patterns if fnmatchcase(str(key), first)]
        if [] in remainders:
            picked[key] = value
        elif remainders and isinstance(value, dict):
            picked[key] = pick(value, remainders)
    return picked


@lru_cache(maxsize=64)
def _read_cached(path: str, _stamp: object) -> Any:
    """Read a file. The stamp is only there to make the cache miss when the file changes."""
    return files.read(Path(path))


@dataclass
class Expander:
    """Expands a style's values against one user's environment."""

    env: Mapping[str, str]
    values: Mapping[str, str | list[str]] = field(default_factory=dict)
    """What each placeholder stands for."""
    referenced: list[str] = field(default_factory=list)
    """The paths that `$paths` has found so far."""

    def text(self, template: str) -> str:
        return PLACEHOLDER.sub(self._replace, template)

    def expand(self, template: Any) -> Any:
        match template:
            case str():
                return self.text(template)
            case list():
                return [item for each in template for item in self._expand_item(each)]
            case {"$list": str(directory)}:
                return sorted(path.name for path in Path(self.text(directory)).glob("*"))
            case dict():
                return self._expand_object(template)
        return template

    def look_up(self, lookup: Lookup) -> str | None:
        candidates = [self.env.get(name) for name in lookup.env]
        for source in reversed(lookup.files):
            document = self._read_source(self.text(source))
            keys = [_fill_from_document(key, document) for key in lookup.path]
            candidates.append(dig(document, *keys))
        return next((value for value in candidates if value and isinstance(value, str)), None)

    def _replace(self, found: re.Match[str]) -> str:
        if found[0] == "~":
            return self.env.get("HOME") or str(Path.home())
        if found["variable"]:
            return self.env.get(found["variable"]) or self.text(found["default"] or "")
        if found["literal"]:
            return "{" + found["literal"] + "}"
        value = self.values.get(found["name"])
        if value is None:
            return found[0]
        text = value if isinstance(value, str) else ",".join(value)
        if not text:
            return ""  # The comma goes too, so that "a,{kept}" does not end in one.
        return found["comma"] + text

    def _expand_item(self, template: Any) -> list[Any]:
        """Expand one item of a list. A placeholder that stands for a list becomes that list's items."""
        if isinstance(template, str) and (found := re.fullmatch(r"\{(\w+)\}", template)):
            value = self.values.get(found[1])
            if isinstance(value, list):
                return value
        return [self.expand(template)]

    def _expand_object(self, template: dict[str, Any]) -> Any:
        expanded = {
            self._expand_key(key): self.expand(value) for key, value in template.items() if key not in COPY_DIRECTIVES
        }
        if "$from" in template:
            return merge(self._copy_keys(template), expanded)
        return expanded

    def _expand_key(self, key: str) -> str:
        if ESCAPED_KEY.fullmatch(key):
            return key.removeprefix("$")
        return self.text(key)

    def _read_source(self, source: str) -> Any:
        if source.startswith("env:"):
            return self._read_variable(source.removeprefix("env:"))
        if not os.path.isabs(source):
            return None  # A variable in the path was unset, and what is left would name a file in the project.
        return _read_cached(source, stamp(source))

    def _read_variable(self, name: str) -> Any:
        try:
            return files.parse(self.env.get(name, ""), ".json")
        except ValueError as error:
            raise LocumError("bad_input", f"The variable {name} is not JSON.", "Fix or unset it.") from error

    def _copy_keys(self, template: dict[str, Any]) -> Any:
        """Carry out `$from`, `$keys` and `$paths`."""
        sources = template["$from"]
        if isinstance(sources, str):
            sources = [sources]
        key_patterns = [key.split(".") for key in template.get("$keys", ["*"])]
        copied: Any = {}
        for source in map(self.text, sources):
            picked = copy.deepcopy(pick(self._read_source(source), key_patterns))
            if os.path.isabs(source):
                for pattern in template.get("$paths", []):
                    self._make_paths_absolute(picked, re.compile(pattern), os.path.dirname(source))
            copied = merge(copied, picked)
        return copied

    def _make_paths_absolute(self, document: dict[str, Any], pattern: re.Pattern[str], directory: str) -> None:
        """A relative path would point elsewhere once it has left the file that it was relative to."""
        for key, value in document.items():
            if isinstance(value, dict):
                self._make_paths_absolute(value, pattern, directory)
            elif isinstance(value, str) and (found := pattern.search(f"{key}={value}")) and found[1]:
                path = self._absolute(found[1], directory)
                self.referenced.append(path)
                document[key] = value.replace(found[1], path, 1)

    def _absolute(self, path: str, directory: str) -> str:
        if path.startswith("~/"):
            path = self.text("~") + path.removeprefix("~")
        return os.path.join(directory, path)


def _fill_from_document(key: str, document: Any) -> str:
    """Replace each `{dotted.path}` in a lookup's key with that value of the same document."""
    return re.sub(r"\{([\w.]+)\}", lambda found: str(dig(document, *found[1].split("."))), key)
