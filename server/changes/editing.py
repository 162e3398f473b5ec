"""Writes and edits one file. These functions block, so they run in a worker thread."""

import logging
import os
import stat
import threading
from collections.abc import Callable
from pathlib import Path

from anyio import from_thread

from locum.bridge.errors import LocumError
from locum.bridge.system.files import write_atomically
from locum.server.folder.pages import encoded
from locum.server.folder.paths import Folder, quoted
from locum.server.folder.reading import MAX_FILE_BYTES, load_text
from locum.server.folder.text import Text

log = logging.getLogger(__name__)

# One lock for all files, since a file can have several spellings and a write is brief.
WRITE_LOCK = threading.Lock()


def write(folder: Folder, name: str, content: str, changed: Callable[[Path], None]) -> str:
    """Create or replace a text file. `changed` is called on the event loop with the file's path."""
    with WRITE_LOCK:
        path = folder.resolve(name)
        if name.endswith("/"):
            raise LocumError(
                "bad_input", f"{quoted(name)} names a folder.", "Name a file; its folders are made with it."
            )
        existed = os.path.exists(path)
        before = load_text(path, name) if existed else Text()
        _save(path, name=name, text=before.rewritten(content), changed=changed)
    verb = "Replaced" if existed else "Created"
    return f"{verb} {quoted(name)}."


def edit(folder: Folder, name: str, old: str, new: str, changed: Callable[[Path], None]) -> str:
    """Replace the one `old` in a text file. `changed` is called on the event loop with the file's path."""
    with WRITE_LOCK:
        path = folder.resolve(name)
        after, line = load_text(path, name).edited(old, new)
        _save(path, name=name, text=after, changed=changed)
    return f"Edited {quoted(name)} at line {line}."


def _save(path: Path, *, name: str, text: Text, changed: Callable[[Path], None]) -> None:
    data = text.encode()
    if len(data) > MAX_FILE_BYTES:
        raise LocumError(
            "limit", f"{quoted(name)} would be over {MAX_FILE_BYTES:,} bytes.", "Split it into smaller files."
        )
    if encoded(str(path)) != bytes(path):
        raise LocumError("bad_input", f"The path of {quoted(name)} is not UTF-8.", "Write to another one.")
    from_thread.check_cancelled()
    try:
        _replace(path, data)
    except OSError as error:
        raise LocumError("bad_input", f"Cannot write {quoted(name)}: {error.strerror}.", "Check the path.") from error
    log.debug("Wrote %d bytes to %r", len(data), str(path))
    # This thread reports the write, because the task that waits for the thread may be cancelled by now.
    from_thread.run_sync(changed, path)


def _replace(path: Path, data: bytes) -> None:
    """Put `data` at `path` in one step. An existing file's mode and owner stay; a new file follows the umask."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, data, sync=True)
        return
    before = path.stat()
    # Opening the file fails if it is read-only. A rename alone would replace it.
    os.close(os.open(path, os.O_WRONLY | os.O_NONBLOCK))
    write_atomically(path, data, mode=stat.S_IMODE(before.st_mode), owner=(before.st_uid, before.st_gid), sync=True)
