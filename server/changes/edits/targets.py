"""What a write and a move both do about the path that they make."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from locum.bridge.errors import LocumError
from locum.bridge.wording import quoted, valid_text
from locum.server.changes.stored.versions import Change, Version
from locum.server.folder.matching.path_text import folders_above
from locum.server.folder.paths import Folder


def require_utf8_path(folder: Folder, path: Path, name: str) -> None:
    relative = folder.name_of(path)
    if valid_text(relative).encode() != os.fsencode(relative):
        raise LocumError("bad_input", f"The path of {quoted(name)} is not UTF-8.", "Write to another one.")


def new_folders(folder: Folder, name: str) -> list[Change]:
    """The making of the folders that `name` lacks."""
    version = Version(stat.S_IFDIR | (0o777 & ~umask()))
    missing = [above for above in folders_above(name) if not os.path.lexists(folder.path / above)]
    return [Change(above, None, version) for above in reversed(missing)]


def umask() -> int:
    """The mask can be read only by setting it. Whatever another thread creates meanwhile is private, not open."""
    mask = os.umask(0o077)
    os.umask(mask)
    return mask


@contextmanager
def failing_to(action: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        advice = "Check the path, and that the disk has room."
        raise LocumError("bad_input", f"Cannot {action}: {error.strerror}.", advice) from error
