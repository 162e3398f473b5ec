"""Finding the mistakes in the directives and placeholders of a style's values.

A style also holds text in its agent's own formats, where `$version` or `{name}` may mean something to the agent.
There, only a name that looks like a misspelling of one of ours is a mistake.
"""

import difflib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from locum.bridge.style.template import DIRECTIVES, PLACEHOLDER

COMMON_DOLLAR_KEYS = ("$schema", "$version", "$id", "$ref", "$defs", "$comment")
BESIDE_FROM = ("$at", "$keys", "$paths", "$commands")
MIN_SIMILARITY = 0.75

DOLLAR_KEY = re.compile(r"\$[^${]+")

# The keys and indexes that lead to a value.
KeyPath = tuple[str | int, ...]


@dataclass(frozen=True)
class StyleFault:
    """One mistake, and where in the file it is."""

    path: KeyPath
    problem: str

    def __str__(self) -> str:
        return f"{'.'.join(map(str, self.path))}: {self.problem}"


@dataclass(frozen=True)
class TemplateScope:
    """What a part of a style may hold."""

    placeholders: Sequence[str]
    agent_format: bool = False
    """Whether the text is in the agent's own format, which may use braces for purposes of its own."""


def walk(value: Any, path: KeyPath) -> Iterator[tuple[KeyPath, Any]]:
    """A value and all the values inside it, each with its path."""
    yield path, value
    if isinstance(value, dict):
        for key, item in value.items():
            yield from walk(item, (*path, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from walk(item, (*path, index))


def misspelling_of(word: str, known: Sequence[str]) -> str | None:
    """The known name that `word` is, apart from its case, the order of its letters or a letter or so."""
    word = word.lower()
    for name in known:
        if sorted(word) == sorted(name):
            return name
    close = difflib.get_close_matches(word, known, n=1, cutoff=MIN_SIMILARITY)
    return close[0] if close else None


def template_faults(documents: Mapping[KeyPath, Any], placeholders: Sequence[str]) -> Iterator[StyleFault]:
    """Check documents that are merged and then expanded. One may hold the `$from` for another's `$keys`."""
    values = [(root, path, value) for root, document in documents.items() for path, value in walk(document, ())]
    merged_keys: dict[KeyPath, set[str]] = {}
    for _, path, value in values:
        if isinstance(value, dict):
            merged_keys.setdefault(path, set()).update(value)

    for root, path, value in values:
        problems: list[str] = []
        scope = TemplateScope(placeholders, agent_format=_is_agent_format(path))
        if isinstance(value, str) and not set(BESIDE_FROM) & set(path):
            problems += placeholder_problems(value, scope)
        elif isinstance(value, dict):
            problems += _directive_problems(value, merged_keys[path])
            for key in value:
                problems += placeholder_problems(key, scope)
        for problem in problems:
            yield StyleFault((*root, *path), problem)


def _is_agent_format(path: KeyPath) -> bool:
    """Whether the value at this path of a launch layer is a part of the agent's own config, script or prompt."""
    if "$from" in path or "$list" in path:
        return False
    match path:
        case ("files", _, *_):
            return True
        case ("env", _, _, *_):
            return True
        case ("meta" | "requests" | "catalog", *_):
            return True
    return False


def placeholder_problems(text: str, scope: TemplateScope) -> Iterator[str]:
    if "{" not in text:
        return
    for found in PLACEHOLDER.finditer(text):
        default = found["default"] or ""
        if "{" in default and default.rpartition("{")[2] in scope.placeholders:
            yield f"the default of ${{{found['variable']}}} cannot hold a placeholder"
        name = found["name"]
        if name and name.isidentifier() and (problem := unknown_placeholder(name, scope)):
            yield f"{problem}, or write {{literal:{name}}} for the text itself"


def unknown_placeholder(name: str, scope: TemplateScope) -> str | None:
    """What is wrong with `{name}`, if anything is."""
    if name in scope.placeholders:
        return None
    if meant := misspelling_of(name, scope.placeholders):
        return f"unknown placeholder {{{name}}}: use {{{meant}}}"
    if scope.agent_format:
        return None
    if not scope.placeholders:
        return f"unknown placeholder {{{name}}}: use only ~ and ${{VARIABLE}} here"
    choices = ", ".join(f"{{{each}}}" for each in scope.placeholders)
    return f"unknown placeholder {{{name}}}: use one of {choices}"


def _directive_problems(template: Mapping[str, Any], merged_keys: set[str]) -> Iterator[str]:
    """Check one object. `merged_keys` are its keys once all the layers are merged."""
    copies_everything = "$from" in merged_keys and "$keys" not in merged_keys
    for key, value in template.items():
        if key in DIRECTIVES:
            yield from _directive_value_problems(key, value)
            if key in BESIDE_FROM and "$from" not in merged_keys:
                yield f"{key} needs $from beside it"
            if key == "$list" and len(template) > 1:
                yield "$list must be the only key of its object"
        elif DOLLAR_KEY.fullmatch(key) and key not in COMMON_DOLLAR_KEYS:
            escape = f"or write ${key} for a key of the agent's own"
            if meant := misspelling_of(key[1:], [directive[1:] for directive in DIRECTIVES]):
                yield f"unknown directive {key}: use ${meant}, {escape}"
            elif copies_everything:
                yield f"unknown directive {key}: use $keys to say what $from copies, {escape}"
        elif copies_everything and key.lower() in ("key", "keys"):
            yield f'{key} lacks its $, so $from would copy every key: use $keys, or add "$keys": ["*"]'


def _directive_value_problems(directive: str, value: Any) -> Iterator[str]:
    is_text = isinstance(value, str)
    is_text_list = isinstance(value, list) and all(isinstance(item, str) for item in value)
    if directive == "$list" and not is_text:
        yield "$list must be a string"
    elif directive == "$from" and not (is_text or is_text_list):
        yield "$from must be a string or a list of strings"
    elif directive in BESIDE_FROM and not is_text_list:
        yield f"{directive} must be a list of strings"
    elif directive == "$paths":
        for pattern in value:
            if error := pattern_error(pattern):
                yield f"{pattern!r} in $paths is not a regular expression ({error})"
            elif not re.compile(pattern).groups:
                yield f"{pattern!r} in $paths needs a group, in parentheses, around the path"


def pattern_error(pattern: str) -> str | None:
    try:
        re.compile(pattern)
    except (re.error, OverflowError) as error:
        return str(error)
    return None
