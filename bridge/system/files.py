"""Config files in the formats that agents use: read as people save them, written atomically."""

import json
import os
import shutil
import tempfile
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyjson5

from locum.bridge.errors import LocumError


def parse(text: str, suffix: str) -> Any:
    """Parse TOML or YAML by its suffix, and anything else as JSON with comments. Raises ValueError."""
    if suffix == ".toml":
        return tomllib.loads(text)
    if suffix == ".yaml":
        import yaml  # Slow to import, and few styles need it.

        try:
            return yaml.safe_load(text)
        except yaml.YAMLError as error:
            # The full message quotes the line, which may hold a key.
            raise ValueError(getattr(error, "problem", "not YAML")) from error
    try:
        return pyjson5.decode(text) if text.strip() else {}
    except pyjson5.Json5Exception as error:
        raise ValueError(error.args[0]) from error


def read(path: Path, suffix: str | None = None) -> Any:
    """The document at `path`, or None if there is no such file."""
    try:
        return parse(path.read_text("utf-8-sig"), suffix or path.suffix)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError) as error:
        raise LocumError("bad_input", f"Cannot read {path}: {error}. Fix that file, then try again.") from error


def render(document: Any, suffix: str) -> str:
    """The text of a document; a string is already that. JSON serves as YAML too."""
    if isinstance(document, str):
        return document
    if suffix == ".toml":
        import tomli_w

        return tomli_w.dumps(document)
    return json.dumps(document, ensure_ascii=False, default=str)


def make_private(directory: Path) -> None:
    """Make a directory and any missing above it, each for the user alone."""
    if not directory.is_dir():
        make_private(directory.parent)
        directory.mkdir(mode=0o700, exist_ok=True)


def write_private(path: Path, text: str) -> None:
    """Replace `path` in one step, readable only by the user."""
    make_private(path.parent)
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".draft-")
    try:
        with open(descriptor, "w", encoding="utf-8") as file:
            file.write(text)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)


def link(path: Path, target: str) -> None:
    with suppress(FileExistsError):  # Another server has just made it.
        path.symlink_to(target)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
