"""Reading, writing and editing one file. These block, so they run in a thread."""

import os
import secrets
import stat
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from anyio import from_thread

from locum.bridge.errors import LocumError
from locum.server.folder.pages import PAGE_BYTES, PAGE_LINES, encoded, first_page
from locum.server.folder.paths import Folder, quoted
from locum.server.folder.text import Text

MAX_FILE_BYTES = 10_000_000
# One lock for all files, since a file can have several spellings and a write is brief.
WRITING = threading.Lock()


def load(path: Path, name: str, most_bytes: int = MAX_FILE_BYTES) -> bytes:
    """The bytes of the regular file at a checked path, which the caller knows as `name`."""
    try:
        status = path.lstat()
        if not stat.S_ISREG(status.st_mode):
            kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a device, pipe or socket"
            raise LocumError("bad_input", f"{quoted(name)} is {kind}. Name a regular file.")
        if status.st_size > most_bytes:
            raise LocumError(
                "limit",
                f"{quoted(name)} is too large: {status.st_size:,} bytes, and the limit is {most_bytes:,}. "
                "search_files can find lines in it.",
            )
        # The flags hold if a link or a pipe has taken the file's place since the check.
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            return file.read(status.st_size)
    except OSError as error:
        raise LocumError("bad_input", f"Cannot read {quoted(name)}: {error.strerror}. Check the path.") from error


def _load_text(path: Path, name: str) -> Text:
    text = Text.decode(load(path, name))
    if text is None:
        raise LocumError("bad_input", f"{quoted(name)} is a binary file. These tools work on text files only.")
    return text


def read(folder: Folder, name: str, first: int, count: int | None) -> str:
    lines = _load_text(folder.resolve(name), name).lines()
    if not lines:
        return "The file is empty."
    if first > len(lines):
        raise LocumError("bad_input", f"{quoted(name)} ends at line {len(lines)}. Ask for an earlier `line`.")
    wanted = lines[first - 1 : first - 1 + (count or PAGE_LINES)]
    page, _ = first_page(f"{number}\t{line}" for number, line in enumerate(wanted, first))
    last = first + max(len(page), 1) - 1
    if not page:
        beginning = encoded(wanted[0])[:PAGE_BYTES].decode(errors="ignore")
        page.append(
            f"{first}\t{beginning}\n(Line {first} is cut after {len(beginning):,} of {len(wanted[0]):,} characters. "
            "search_files shows the part of a long line around a match.)"
        )
    if last < len(lines):
        page.append(f"(Lines {first}-{last} of {len(lines)}. For more, call read_file with line={last + 1}.)")
    return "\n".join(page)


def write(folder: Folder, name: str, content: str, changed: Callable[[Path], None]) -> str:
    with WRITING:
        path = folder.resolve(name)
        if name.endswith("/"):
            raise LocumError("bad_input", f"{quoted(name)} names a folder. Name a file; its folders are made with it.")
        existed = os.path.exists(path)
        before = _load_text(path, name) if existed else Text()
        _save(path, name, before.rewritten(content).encode(), changed)
    return f"{'Replaced' if existed else 'Created'} {quoted(name)}."


def edit(folder: Folder, name: str, old: str, new: str, changed: Callable[[Path], None]) -> str:
    with WRITING:
        path = folder.resolve(name)
        after, line = _load_text(path, name).edited(old, new)
        _save(path, name, after.encode(), changed)
    return f"Edited {quoted(name)} at line {line}."


def _save(path: Path, name: str, data: bytes, changed: Callable[[Path], None]) -> None:
    if len(data) > MAX_FILE_BYTES:
        raise LocumError(
            "limit", f"{quoted(name)} would be over {MAX_FILE_BYTES:,} bytes. Split it into smaller files."
        )
    if encoded(str(path)) != bytes(path):
        raise LocumError("bad_input", f"The path of {quoted(name)} is not UTF-8. Write to another one.")
    from_thread.check_cancelled()
    try:
        _replace(path, data)
    except OSError as error:
        raise LocumError("bad_input", f"Cannot write {quoted(name)}: {error.strerror}. Check the path.") from error
    # Told from here, as the task that waits for this thread may be cancelled by now.
    from_thread.run_sync(changed, path)


def _replace(path: Path, data: bytes) -> None:
    """Put `data` at `path` in one step. An existing file's mode and owner stay; a new file follows the umask."""
    before = path.stat() if path.exists() else None
    if before:
        os.close(os.open(path, os.O_WRONLY | os.O_NONBLOCK))  # A rename alone would replace a read-only file.
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".locum-{secrets.token_hex(8)}")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if before else 0o666), "wb") as file:
            file.write(data)
            file.flush()
            if before:
                with suppress(PermissionError):  # Only root may give a file away.
                    os.fchown(file.fileno(), before.st_uid, before.st_gid)
                os.fchmod(file.fileno(), stat.S_IMODE(before.st_mode))
            os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)
