"""Expanding a style's values: `{placeholders}`, `${VARIABLES:-defaults}`, and keys copied from the user's files."""

import copy
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

from locum.bridge.style.schema import Acp, Lookup
from locum.bridge.style.sources import Document, SourceReader, absolute
from locum.bridge.system.files import home_of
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
FIELD = re.compile(r"\{(?P<path>[\w.]+)(?::-(?P<default>[^}]*))?\}")
PROJECT_SOURCE = "project:"
COPY_DIRECTIVES = ("$from", "$at", "$keys", "$paths", "$commands")
DIRECTIVES = (*COPY_DIRECTIVES, "$list")


def pick_keys(document: Any, keys: list[str]) -> Any:
    """Keep only the dotted `keys`, which may hold wildcards. `!key` then drops a key at the top again."""
    picked = pick(document, [key.split(".") for key in keys if not key.startswith("!")])
    dropped = [key.removeprefix("!") for key in keys if key.startswith("!")]
    return {key: value for key, value in picked.items() if not any(_fits(key, each) for each in dropped)}


def pick(document: Any, patterns: list[list[str]]) -> Any:
    """Keep only the keys that `patterns` name. Each pattern is a path of keys, which may hold wildcards."""
    if [] in patterns:
        return document
    if not isinstance(document, dict):
        return {}
    picked = {}
    for key, value in document.items():
        remainders = [rest for first, *rest in patterns if first == key or ("*" in first and _fits(key, first))]
        if [] in remainders:
            picked[key] = value
        elif remainders and isinstance(value, dict):
            picked[key] = pick(value, remainders)
    return picked


def _fits(key: object, pattern: str) -> bool:
    return fnmatchcase(str(key), pattern)


@dataclass
class Expander:
    """Expands a style's values against one user's environment. It reads each of the user's files at most once."""

    env: Mapping[str, str]
    values: Mapping[str, str | list[str]] = field(default_factory=dict)
    """What each placeholder stands for."""
    acp: Acp | None = None
    """The agent whose config `{config}` stands for."""
    project: Sequence[Document] = ()
    """What the user has approved of the project's config."""
    referenced: list[str] = field(default_factory=list)
    """The paths that `$paths` has found so far."""
    _documents: dict[str, list[Document]] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        if self.acp:
            self.values = {**self.values, "config": self.expand(self.acp.config_files)}

    @cached_property
    def reader(self) -> SourceReader:
        return SourceReader(self.env, self.acp.config_references if self.acp else None)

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

    def look_up(self, *lookups: Lookup) -> str | None:
        """The first value that one of the lookups finds."""
        return next((value for lookup in lookups for value in self.look_up_all(lookup)), None)

    def look_up_all(self, lookup: Lookup) -> Iterator[str]:
        if any(pattern.fullmatch(self.env.get(name, "")) for name, pattern in lookup.unless_env.items()):
            return
        for value in filter(None, self._candidates(lookup)):
            if not lookup.pattern:
                yield value
            elif found := lookup.pattern.fullmatch(value):
                yield found[1 if lookup.pattern.groups else 0]

    def _candidates(self, lookup: Lookup) -> Iterator[str | None]:
        yield from map(self.env.get, lookup.env)
        documents = self.documents(lookup.files)
        merged = _merged(documents)
        for found in _values_at(merged, lookup.path, merged):
            yield self.reader.resolve(_spell(found, lookup.formats), _folder_of(lookup.path, documents, merged))

    def documents(self, sources: list[str]) -> list[Document]:
        documents: list[Document] = []
        for source in self.expand(sources):
            if source not in self._documents:
                found = self.project if source == PROJECT_SOURCE else self.reader.read(source)
                self._documents[source] = list(found)
            documents += self._documents[source]
        return documents

    def _replace(self, found: re.Match[str]) -> str:
        if found[0] == "~":
            return str(home_of(self.env))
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

    def _copy_keys(self, template: dict[str, Any]) -> Any:
        """Carry out `$from` and the directives beside it."""
        sources = template["$from"]
        documents = self.documents([sources] if isinstance(sources, str) else sources)
        path = template.get("$at", [])
        whole = _merged(documents) if path else {}
        copied: Any = {}
        for document in documents:
            parts = _values_at(document.content, path, whole) if path else [document.content]
            for part in parts:
                picked = copy.deepcopy(pick_keys(part, template.get("$keys", ["*"])))
                if document.folder:
                    self._relocate(picked, template, document.folder)
                copied = merge(copied, picked)
        return copied

    def _relocate(self, picked: dict[str, Any], template: dict[str, Any], folder: str) -> None:
        """Keep the meaning of paths and commands that are leaving the user's own folder."""
        for pattern in template.get("$paths", []):
            self._make_paths_absolute(picked, re.compile(pattern), folder)
        for key in template.get("$commands", []):
            for entry in _values_at(picked, key.split("."), picked):
                if isinstance(dig(entry, "command"), str) and isinstance(entry.get("args", []), list):
                    entry["args"] = [f"HOME={self.text('~')}", entry["command"], *entry.get("args", [])]
                    entry["command"] = "/usr/bin/env"
                    entry.setdefault("cwd", folder)

    def _make_paths_absolute(self, document: dict[str, Any], pattern: re.Pattern[str], folder: str) -> None:
        for key, value in document.items():
            if isinstance(value, dict):
                self._make_paths_absolute(value, pattern, folder)
            elif isinstance(value, str) and (found := pattern.search(f"{key}={value}")) and found[1]:
                path = absolute(found[1], folder, self.env)
                self.referenced.append(path)
                document[key] = value.replace(found[1], path, 1)


def _merged(documents: list[Document]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for document in documents:
        if isinstance(document.content, dict):
            merged = merge(merged, document.content)
    return merged


def _values_at(value: Any, path: list[str], whole: Any) -> Iterator[Any]:
    """The values that a lookup's path leads to. A list stands for its items."""
    if isinstance(value, list):
        for item in value:
            yield from _values_at(item, path, whole)
    elif not path:
        yield value
    elif isinstance(value, dict):
        for choice in path[0].split("|"):
            for key in _keys_named_by(choice, value, whole):
                yield from _values_at(value[key], path[1:], whole)


def _keys_named_by(choice: str, table: dict[str, Any], whole: Any) -> list[str]:
    if "*" in choice:
        return [key for key in table if _fits(key, choice)]
    key = _fill(choice, whole)
    return [key] if key in table else []


def _folder_of(path: list[str], documents: list[Document], whole: Any) -> str:
    """The folder of the last file that has a value at `path`."""
    for document in reversed(documents):
        if any(_values_at(document.content, path, whole)):
            return document.folder
    return ""


def _spell(value: Any, formats: list[str]) -> str:
    if isinstance(value, str):
        return value
    return next(filter(None, (_fill(each, value) for each in formats)), "")


def _fill(template: str, document: Any) -> str:
    """Replace each `{dotted.path}` with that string of the document. The result is empty if one is missing."""

    def value_of(found: re.Match[str]) -> str:
        value = dig(document, *found["path"].split("."))
        if value and isinstance(value, str):
            return value
        return found["default"] or ""

    if not all(map(value_of, FIELD.finditer(template))):
        return ""
    return FIELD.sub(value_of, template)
