"""Reading config files as people save them, and writing, listing and removing any file."""

import json
import os
import secrets
import shutil
import stat
import sys
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from locum.bridge.errors import LocumError

if sys.version_info >= (3, 15):
    import json5  # Far slower than pyjson5, which has no wheel for these versions and would need a compiler.

    Json5Error = ValueError
else:
    import pyjson5 as json5

    Json5Error = json5.Json5Exception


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
    if not text.strip():
        return {}
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    try:
        return json5.loads(text)
    except (Json5Error, RecursionError) as error:
        raise ValueError(error.args[0]) from error


def read(path: Path, suffix: str | None = None) -> Any:
    """The document at `path`, or None if there is no such file."""
    try:
        return parse(path.read_text("utf-8-sig"), suffix or path.suffix)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError) as error:
        raise LocumError("bad_input", f"Cannot read {path}: {error}.", "Fix that file, then try again.") from error


def render(document: Any, suffix: str) -> str:
    """Write a document as TOML, or else as JSON, which is valid YAML too. A string is returned as it is."""
    if isinstance(document, str):
        return document
    if suffix == ".toml":
        import tomli_w  # Few styles need it, so it stays off the start-up path.

        return tomli_w.dumps(document)
    return json.dumps(document, ensure_ascii=False, default=str)


def make_private(directory: Path) -> None:
    """Make a directory and any missing above it, each for the user alone."""
    if not directory.is_dir():
        make_private(directory.parent)
        directory.mkdir(mode=0o700, exist_ok=True)


def create(path: Path, data: bytes, *, mode: int | None, owner: tuple[int, int] | None, sync: bool) -> None:
    """Write a file that does not exist yet.

    Without `mode`, the file's permissions follow the umask. `owner` is a user id and a group id, which are set
    if the system allows it. With `sync`, the data has reached the disk when this returns.
    """
    # A file that is to be private must not be open to others even while it is being written.
    first_mode = 0o666 if mode is None else 0o600
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, first_mode)
    with open(descriptor, "wb") as file:
        file.write(data)
        file.flush()
        if owner is not None:
            with suppress(OSError):
                os.fchown(descriptor, *owner)
        if mode is not None:
            os.fchmod(descriptor, mode)  # This comes second, as a change of owner clears the setuid bit.
        if sync:
            os.fsync(descriptor)


def write_atomically(
    path: Path,
    data: bytes,
    *,
    mode: int | None = None,
    owner: tuple[int, int] | None = None,
    sync: bool = False,
    replace: bool = True,
) -> None:
    """Write `path` in one step, so that no reader sees a part of it. Its folder must exist.

    With `replace=False`, a file that is already there is left alone, so the first of several writers wins.
    The other options are those of `create`.
    """
    temporary = path.with_name(f".locum-{secrets.token_hex(8)}")
    try:
        create(temporary, data, mode=mode, owner=owner, sync=sync)
        if replace:
            os.replace(temporary, path)
        else:
            with suppress(FileExistsError):
                os.link(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def remove_temporary_files(folder: Path) -> None:
    """Remove what `write_atomically` has left in a folder by being killed. No such write may be under way there."""
    for path in folder.glob(".locum-" + "[0-9a-f]" * 16):
        path.unlink()


def write_private(path: Path, text: str) -> None:
    """Replace `path` in one step with a file that only the user can read, and make any folder that it needs."""
    make_private(path.parent)
    write_atomically(path, text.encode(), mode=0o600)


def link(path: Path, target: str) -> None:
    with suppress(FileExistsError):  # Another server has just made the same link.
        path.symlink_to(target)


def remove(path: Path) -> None:
    """Remove a file, a link or a whole directory, if it is there. What cannot be removed of a directory stays."""
    if path.is_dir() and not path.is_symlink():
        with suppress(OSError):
            remove_tree(path)
    else:
        path.unlink(missing_ok=True)


def remove_tree(path: Path) -> None:
    """Delete a directory, even one with read-only folders in it, such as Go's cache. Raises OSError if any stays."""
    shutil.rmtree(path, ignore_errors=True)
    for parent, folders, _ in os.walk(path):
        for folder in (Path(parent, name) for name in folders):
            if not folder.is_symlink():
                folder.chmod(stat.S_IRWXU)
    with suppress(FileNotFoundError):
        shutil.rmtree(path)


def size_of(path: Path) -> int:
    """The size of a file, or 0 if there is none."""
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


def list_directory(path: Path) -> list[Path]:
    """The entries of a directory in order, or none if it is not there."""
    try:
        return sorted(path.iterdir())
    except (FileNotFoundError, NotADirectoryError):
        return []


def home_of(env: Mapping[str, str]) -> Path:
    return Path(env.get("HOME") or Path.home())
