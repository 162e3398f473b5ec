"""A client's config file: changed in one step, and in nothing but the values asked for."""

import os
import re
import stat
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import tomlkit
from tomlkit.items import InlineTable

from locum.bridge.system import files
from locum.server.connect import jsonc

BYTE_ORDER_MARK = "\ufeff"
# Editors look for lines such as `#:schema` at the very top.
TOML_DIRECTIVES = re.compile(r"\A(#:.*\n)*")


@dataclass(frozen=True)
class ConfigFile:
    """A file as it was when read. Its methods raise OSError and ValueError."""

    path: Path
    text: str  # Without the mark and carriage returns, which saving puts back.
    has_mark: bool
    has_crlf: bool
    mode: int

    @classmethod
    def read(cls, path: Path) -> Self:
        raw, mode = (path.read_bytes().decode(), stat.S_IMODE(path.stat().st_mode)) if path.exists() else ("", 0o600)
        has_crlf = 0 < raw.count("\r\n") == raw.count("\n")
        text = raw.removeprefix(BYTE_ORDER_MARK)
        if has_crlf:
            text = text.replace("\r\n", "\n")
        if path.suffix.startswith(".json") and jsonc.is_blank(text):
            text = f"{text}\n{{}}\n".lstrip()
        return cls(path, text, raw.startswith(BYTE_ORDER_MARK), has_crlf, mode)

    def document(self) -> dict[str, Any]:
        document = files.parse(self.text, self.path.suffix)
        if isinstance(document, dict):
            return document
        raise ValueError("it is not a table of names and values")

    def edited(self, wanted: dict[str, Any]) -> str:
        """The text, changed as little as it takes to mean `wanted`, which removes no key."""
        put = _put_in_toml if self.path.suffix == ".toml" else jsonc.put
        text = self.text
        for keys, value in _changes(self.document(), wanted):
            text = put(text, keys, value)
        if files.parse(text, self.path.suffix) != wanted:
            raise ValueError("its layout cannot be edited without changing something else")
        return text

    def save(self, text: str) -> None:
        target = Path(os.path.realpath(self.path))  # A link into someone's dotfiles stays a link.
        if target.exists() and not os.access(target, os.W_OK):
            raise PermissionError("it is read-only")
        target.parent.mkdir(parents=True, exist_ok=True)
        descriptor, draft = tempfile.mkstemp(dir=target.parent, prefix=".draft-")
        try:
            encoding = "utf-8-sig" if self.has_mark else "utf-8"
            with open(descriptor, "w", encoding=encoding, newline="\r\n" if self.has_crlf else "\n") as file:
                file.write(text)
                file.flush()
                os.fsync(descriptor)
            os.chmod(draft, self.mode)
            os.replace(draft, target)
        finally:
            Path(draft).unlink(missing_ok=True)


def _changes(old: dict[str, Any], new: dict[str, Any], *above: str) -> Iterator[tuple[list[str], Any]]:
    for key, value in new.items():
        if isinstance(value, dict) and isinstance(old.get(key), dict):
            yield from _changes(old[key], value, *above, key)
        elif key not in old or old[key] != value:
            yield [*above, key], value


def _put_in_toml(text: str, keys: list[str], value: Any) -> str:
    document = tomlkit.parse(text)
    table: Any = document
    for key in keys[:-1]:
        table = table[key]
    old = table.get(keys[-1])
    # Left to itself, tomlkit puts these two among dotted keys, or between a comment and the table that it describes.
    if isinstance(value, dict) and not isinstance(table, InlineTable):
        for key in reversed(keys):
            value = {key: value}
        return f"{text}\n{tomlkit.dumps(value)}" if text else tomlkit.dumps(value)
    if old is None and table is document:
        return TOML_DIRECTIVES.sub(lambda top: top[0] + tomlkit.dumps({keys[0]: value}), text)
    if isinstance(old, list) and value[: len(old)] == old:
        old.extend(value[len(old) :])  # Keeps the comments among the items.
    else:
        table[keys[-1]] = value
    return tomlkit.dumps(document)
