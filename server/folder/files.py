"""Reads, writes and edits one file. These functions block, so they run in a worker thread."""

import logging
import os
import stat
import threading
from collections.abc import Callable
from pathlib import Path

from anyio import from_thread

from locum.bridge.errors import LocumError
from locum.bridge.system.files import write_atomically
from locum.server.folder.pages import PAGE_BYTES, PAGE_LINES, encoded, first_page
from locum.server.folder.paths import Folder, quoted
from locum.server.folder.text import Text

log = logging.getLogger(__name__)

MAX_FILE_BYTES = 10_000_000
# One lock for all files, since a file can have several spellings and a write is brief.
WRITE_LOCK = threading.Lock()


def read(folder: Folder, name: str, first: int, count: int | None) -> str:
    """Up to `count` numbered lines of a text file from line `first`, and never more than a page."""
    lines = _load_text(folder.resolve(name), name).lines()
    if not lines:
        return "The file is empty."
    if first > len(lines):
        raise LocumError("bad_input", f"{quoted(name)} ends at line {len(lines)}.", "Ask for an earlier `line`.")
    return _render_page(lines, first, count or PAGE_LINES)


def write(folder: Folder, name: str, content: str, changed: Callable[[Path], None]) -> str:
    """Create or replace a text file. `changed` is called on the event loop with the file's path."""
    with WRITE_LOCK:
        path = folder.resolve(name)
        if name.endswith("/"):
            raise LocumError(
                "bad_input", f"{quoted(name)} names a folder.", "Name a file; its folders are made with it."
            )
        existed = os.path.exists(path)
        before = _load_text(path, name) if existed else Text()
        _save(path, name=name, text=before.rewritten(content), changed=changed)
    verb = "Replaced" if existed else "Created"
    return f"{verb} {quoted(name)}."


def edit(folder: Folder, name: str, old: str, new: str, changed: Callable[[Path], None]) -> str:
    """Replace the one `old` in a text file. `changed` is called on the event loop with the file's path."""
    with WRITE_LOCK:
        path = folder.resolve(name)
        after, line = _load_text(path, name).edited(old, new)
        _save(path, name=name, text=after, changed=changed)
    return f"Edited {quoted(name)} at line {line}."


def load(path: Path, name: str, max_bytes: int = MAX_FILE_BYTES) -> bytes:
    """The bytes of the regular file at a checked path, which the caller knows as `name`."""
    try:
        status = path.lstat()
        _require_loadable(status, name, max_bytes)
        # These flags protect against a link or a pipe that has taken the file's place since the check.
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        with open(descriptor, "rb") as file:
            return file.read(status.st_size)
    except OSError as error:
        raise LocumError("bad_input", f"Cannot read {quoted(name)}: {error.strerror}.", "Check the path.") from error


def _require_loadable(status: os.stat_result, name: str, max_bytes: int) -> None:
    if not stat.S_ISREG(status.st_mode):
        kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a device, pipe or socket"
        raise LocumError("bad_input", f"{quoted(name)} is {kind}.", "Name a regular file.")
    if status.st_size > max_bytes:
        raise LocumError(
            "limit",
            cause=f"{quoted(name)} is too large: {status.st_size:,} bytes, and the limit is {max_bytes:,}.",
            advice="search_files can find lines in it.",
        )


def _load_text(path: Path, name: str) -> Text:
    text = Text.decode(load(path, name))
    if text is None:
        raise LocumError("bad_input", f"{quoted(name)} is a binary file.", "These tools work on text files only.")
    return text


def _render_page(lines: list[str], first: int, count: int) -> str:
    start = first - 1
    wanted = lines[start : start + count]
    page, _ = first_page(f"{number}\t{line}" for number, line in enumerate(wanted, first))
    if not page:
        page = [_cut_line(wanted[0], first)]
    last = start + len(page)
    if last < len(lines):
        page.append(f"(Lines {first}-{last} of {len(lines)}. For more, call read_file with line={last + 1}.)")
    return "\n".join(page)


def _cut_line(line: str, number: int) -> str:
    """The beginning of a line that is longer than a page, with a note that says so."""
    beginning = encoded(line)[:PAGE_BYTES].decode(errors="ignore")
    return (
        f"{number}\t{beginning}\n"
        f"(Line {number} is cut after {len(beginning):,} of {len(line):,} characters. "
        "search_files shows the part of a long line around a match.)"
    )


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
