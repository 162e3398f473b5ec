"""A client's config file, which is changed in one step and only in the values asked for."""

import json
import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import tomlkit
import yaml

from locum.bridge.system import files
from locum.server.connect import jsonc, toml_edit

BYTE_ORDER_MARK = "\ufeff"
NEW_FILE_MODE = 0o600


@dataclass(frozen=True)
class ConfigFile:
    """A config file as it was when it was read. Its methods raise OSError and ValueError."""

    path: Path
    text: str
    """The content without a byte-order mark and with LF endings. Saving puts the mark and CRLF back."""
    has_bom: bool
    has_crlf: bool
    mode: int

    @classmethod
    def read(cls, path: Path) -> Self:
        """A file that does not exist reads as an empty one."""
        raw = ""
        mode = NEW_FILE_MODE
        if path.exists():
            raw = path.read_bytes().decode()
            mode = stat.S_IMODE(path.stat().st_mode)
        text = raw.removeprefix(BYTE_ORDER_MARK)
        has_crlf = "\r\n" in text and text.count("\r\n") == text.count("\n")
        if has_crlf:
            text = text.replace("\r\n", "\n")
        if path.suffix.startswith(".json") and jsonc.is_blank(text):
            text = f"{text}\n{{}}\n".lstrip()
        return cls(path, text=text, has_bom=raw.startswith(BYTE_ORDER_MARK), has_crlf=has_crlf, mode=mode)

    def document(self) -> dict[str, Any]:
        document = files.parse(self.text, self.path.suffix)
        if isinstance(document, dict):
            return document
        raise ValueError("it is not a table of names and values")

    def edited(self, wanted: dict[str, Any]) -> str:
        """The text, changed as little as it takes to mean `wanted`. `wanted` must keep every existing key."""
        put = toml_edit.put if self.path.suffix == ".toml" else jsonc.put
        text = self.text
        for keys, value in _differences(self.document(), wanted):
            text = put(text, keys, value)
        if files.parse(text, self.path.suffix) != wanted:
            raise ValueError("its layout cannot be edited without changing something else")
        return text

    def save(self, text: str) -> None:
        """Replace the file with `text`, keeping the file's mode, line endings and byte-order mark."""
        target = Path(os.path.realpath(self.path))  # A link into someone's dotfiles stays a link.
        if target.exists() and not os.access(target, os.W_OK):
            raise PermissionError("it is read-only")
        if self.has_crlf:
            text = text.replace("\n", "\r\n")
        if self.has_bom:
            text = BYTE_ORDER_MARK + text
        target.parent.mkdir(parents=True, exist_ok=True)
        files.write_atomically(target, text.encode(), mode=self.mode, sync=True)


def is_editable(path: Path) -> bool:
    """Whether the file's format can be edited without losing its comments."""
    return path.suffix != ".yaml"


def snippet(document: dict[str, Any], path: Path) -> str:
    """`document` in the format of the file at `path`, for the user to paste."""
    match path.suffix:
        case ".toml":
            return tomlkit.dumps(document).strip()
        case ".yaml":
            return yaml.safe_dump(document, sort_keys=False, allow_unicode=True).strip()
        case _:
            return json.dumps(document, indent=2, ensure_ascii=False)


def _differences(old: dict[str, Any], new: dict[str, Any], *parents: str) -> Iterator[tuple[list[str], Any]]:
    """Each value that `new` adds or changes, with the keys that lead to it."""
    for key, value in new.items():
        if isinstance(value, dict) and isinstance(old.get(key), dict):
            yield from _differences(old[key], value, *parents, key)
        elif key not in old or old[key] != value:
            yield [*parents, key], value
