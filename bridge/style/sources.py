"""Reading an agent's own config files, in the formats that agents use."""

import glob
import io
import json
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from dotenv.parser import parse_stream

from locum.bridge.errors import LocumError
from locum.bridge.system import files
from locum.bridge.system.cache import stamp

MAX_REFERENCED_BYTES = 100_000
FRONT_MATTER = re.compile(r"---\s*\n(.*?)\n---", re.DOTALL)
SHELL_VARIABLE = re.compile(r"\$\{(\w+)\}|\$(\w+)")
JSON_STRING_OR_COMMENT = r'"(?:\\.|[^"\\])*"?|//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)'


@dataclass(frozen=True)
class Document:
    """What one source holds."""

    content: Any
    folder: str = ""
    """Where its relative paths start. It is empty for a variable."""


@dataclass(frozen=True)
class SourceReader:
    """Reads sources for one agent and one user."""

    env: Mapping[str, str]
    references: re.Pattern[str] | None = None
    """The agent's own way to put a `variable` or a `file` into its config."""

    def read(self, source: str) -> Iterator[Document]:
        """A source is `env:NAME`, a file, or a pattern that ends in `*.SUFFIX`."""
        folder, name = os.path.split(source)
        if source.startswith("env:"):
            yield Document(self._read_variable(source.removeprefix("env:")))
        elif not os.path.isabs(source):
            return  # A variable in the path was unset, and what is left would name a file in the project.
        elif name.startswith("*."):
            for path in sorted(Path(folder, found) for found in glob.glob(name, root_dir=folder)):
                yield Document({path.parent.name: {path.stem: self.read_file(str(path))}}, folder)
        elif (content := self.read_file(source)) is not None:
            yield Document(content, folder)

    def read_file(self, path: str, *, fill_in: bool = True) -> Any:
        """None if there is no such file. With `fill_in`, a `$NAME` in an env file becomes that variable."""
        file_stamp = stamp(path)
        if file_stamp is None or not os.path.isfile(path):
            return None
        if path.endswith(".env"):
            return self._variables(_read_env_file(path, file_stamp), fill_in=fill_in)
        if path.endswith(".md"):
            return _read_front_matter(path, file_stamp)
        try:
            return _read_document(path, file_stamp)
        except LocumError as error:
            if not self.references:
                raise
            try:
                return self._parse_json(_text_of(path), os.path.dirname(path))
            except ValueError:
                raise error from None

    def resolve(self, text: str, folder: str) -> str:
        """The text with its references filled in, as the agent will see it."""
        if not self.references:
            return text
        return self.references.sub(partial(self._referenced, folder=folder), text)

    def _read_variable(self, name: str) -> Any:
        try:
            return self._parse_json(self.env.get(name, ""), "")
        except ValueError as error:
            raise LocumError("bad_input", f"The variable {name} is not JSON.", "Fix or unset it.") from error

    def _parse_json(self, text: str, folder: str) -> Any:
        """A reference outside quotes is no JSON until it is filled in. Those inside quotes are left to the agent."""

        def fill_in(found: re.Match[str]) -> str:
            return found["skipped"] or json.dumps(self._referenced(found, folder))[1:-1]

        if self.references:
            text = re.sub(f"(?P<skipped>{JSON_STRING_OR_COMMENT})|{self.references.pattern}", fill_in, text)
        return files.parse(text, ".json")

    def _referenced(self, found: re.Match[str], folder: str) -> str:
        groups = found.groupdict()
        if variable := groups.get("variable"):
            return self.env.get(variable, "")
        path = absolute(groups.get("file") or "", folder, self.env)
        if not os.path.isabs(path) or not os.path.isfile(path) or os.path.getsize(path) > MAX_REFERENCED_BYTES:
            return ""
        return _text_of(path).strip()

    def _variables(self, assignments: list[tuple[str, str, bool]], *, fill_in: bool) -> dict[str, str]:
        variables: dict[str, str] = {}

        def value_of(found: re.Match[str]) -> str:
            name = found[1] or found[2]
            return self.env.get(name, variables.get(name, ""))

        for name, value, is_literal in assignments:
            variables[name] = value if is_literal or not fill_in else SHELL_VARIABLE.sub(value_of, value)
        return variables


def absolute(path: str, folder: str, env: Mapping[str, str]) -> str:
    if path.startswith("~/"):
        path = str(files.home_of(env)) + path.removeprefix("~")
    return os.path.join(folder, path)


def entries(document: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value in a document that is neither an object nor a list, with its dotted key. Items share their list's."""
    if isinstance(document, dict):
        for key, value in document.items():
            yield from entries(value, f"{prefix}.{key}" if prefix else str(key))
    elif isinstance(document, list):
        for item in document:
            yield from entries(item, prefix)
    else:
        yield prefix, document


def _text_of(path: str) -> str:
    try:
        return Path(path).read_text("utf-8-sig", errors="replace")
    except OSError as error:
        raise LocumError("bad_input", f"Cannot read {path}: {error}.", "Fix that file, then try again.") from error


# In these three, the stamp is only there to make the cache miss when the file changes.
@lru_cache(maxsize=64)
def _read_document(path: str, _stamp: object) -> Any:
    return files.read(Path(path))


@lru_cache(maxsize=64)
def _read_env_file(path: str, _stamp: object) -> list[tuple[str, str, bool]]:
    """Each name and value, and whether the value is in single quotes."""
    return [
        (line.key, line.value, line.original.string.partition("=")[2].lstrip().startswith("'"))
        for line in parse_stream(io.StringIO(_text_of(path)))
        if line.key and line.value is not None and "\0" not in line.original.string
    ]


@lru_cache(maxsize=256)
def _read_front_matter(path: str, _stamp: object) -> dict[str, Any]:
    """Agents take front matter that is not quite YAML, such as a description with a colon, so bad lines are skipped."""
    found = FRONT_MATTER.match(_text_of(path))
    if not found:
        return {}
    if fields := _yaml_object(found[1]):
        return fields
    for line in found[1].splitlines():
        if not line.startswith(" "):
            fields |= _yaml_object(line)
    return fields


def _yaml_object(text: str) -> dict[str, Any]:
    try:
        parsed = files.parse(text, ".yaml")
    except ValueError:
        return {}
    return parsed if isinstance(parsed, dict) else {}
