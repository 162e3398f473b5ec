"""Expanding a style's values: `{placeholders}`, `${VARIABLES:-defaults}`, and keys carried from the user's files."""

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

# One pass, so that a value put in is never expanded in its turn.
PLACEHOLDER = re.compile(r"^~(?=/|$)|\$\{(?P<variable>\w+)(?::-(?P<default>[^}]*))?\}|(?P<comma>,?)\{(?P<name>\w+)\}")
DIRECTIVES = {"$from", "$keys", "$paths"}


def pick(document: Any, patterns: list[list[str]]) -> Any:
    """Only the keys that `patterns` name, each a path of wildcards."""
    if [] in patterns:
        return document
    picked = {}
    for key, value in document.items() if isinstance(document, dict) else ():
        beneath = [rest for first, *rest in patterns if fnmatchcase(str(key), first)]
        if [] in beneath or (beneath and isinstance(value, dict)):
            picked[key] = pick(value, beneath)
    return picked


@lru_cache(maxsize=64)
def _read(path: str, _stamp: object) -> Any:
    return files.read(Path(path))


@dataclass
class Expander:
    """Expands values against one user's environment, and notes the files that they point to."""

    env: Mapping[str, str]
    values: Mapping[str, str | list[str]] = field(default_factory=dict)
    referenced: list[str] = field(default_factory=list)

    def text(self, template: str) -> str:
        return PLACEHOLDER.sub(self._replace, template)

    def expand(self, template: Any) -> Any:
        match template:
            case str():
                return self.text(template)
            case list():
                return [item for each in template for item in self._splice(each)]
            case {"$list": str(directory)}:
                return sorted(path.name for path in Path(self.text(directory)).glob("*"))
            case dict():
                own = {self.text(key): self.expand(value) for key, value in template.items() if key not in DIRECTIVES}
                return merge(self._carry(template), own) if "$from" in template else own
        return template

    def look_up(self, lookup: Lookup) -> str | None:
        found = [self.env.get(name) for name in lookup.env]
        for source in reversed(lookup.files):
            document = self._document(self.text(source))
            found.append(dig(document, *(_quote(key, document) for key in lookup.path)))
        return next((value for value in found if value and isinstance(value, str)), None)

    def _replace(self, found: re.Match[str]) -> str:
        if found[0] == "~":
            return self.env.get("HOME") or str(Path.home())
        if found["variable"]:
            return self.env.get(found["variable"]) or self.text(found["default"] or "")
        value = self.values.get(found["name"])
        if value is None:
            return found[0]
        text = value if isinstance(value, str) else ",".join(value)
        return found["comma"] + text if text else ""

    def _splice(self, template: Any) -> list[Any]:
        whole = isinstance(template, str) and re.fullmatch(r"\{(\w+)\}", template)
        value = self.values.get(whole[1]) if whole else None
        return value if isinstance(value, list) else [self.expand(template)]

    def _document(self, source: str) -> Any:
        if not source.startswith("env:"):
            return _read(source, stamp(source)) if os.path.isabs(source) else None
        try:
            return files.parse(self.env.get(source[4:], ""), ".json")
        except ValueError as error:
            raise LocumError("bad_input", f"The variable {source[4:]} is not JSON. Fix or unset it.") from error

    def _carry(self, template: dict[str, Any]) -> Any:
        sources = template["$from"]
        patterns = [key.split(".") for key in template.get("$keys", ["*"])]
        carried: Any = {}
        for source in map(self.text, [sources] if isinstance(sources, str) else sources):
            picked = copy.deepcopy(pick(self._document(source), patterns))
            for pattern in template.get("$paths", []) if os.path.isabs(source) else ():
                self._anchor(picked, re.compile(pattern), os.path.dirname(source))
            carried = merge(carried, picked)
        return carried

    def _anchor(self, document: dict[str, Any], pattern: re.Pattern[str], directory: str) -> None:
        """Make relative paths absolute, as they leave the file that they were relative to."""
        for key, value in document.items():
            if isinstance(value, dict):
                self._anchor(value, pattern, directory)
            elif isinstance(value, str) and (found := pattern.search(f"{key}={value}")):
                path = os.path.join(directory, re.sub("^~(?=/)", lambda _: self.text("~"), found[1]))
                self.referenced.append(path)
                document[key] = value.replace(found[1], path, 1)


def _quote(key: str, document: Any) -> str:
    return re.sub(r"\{([\w.]+)\}", lambda found: str(dig(document, *found[1].split("."))), key)
