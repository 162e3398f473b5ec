"""Reads one file. These functions block, so they run in a worker thread."""

import os
import stat
from pathlib import Path

from locum.bridge.errors import LocumError
from locum.server.folder.pages import PAGE_BYTES, PAGE_LINES, encoded, first_page
from locum.server.folder.paths import Folder, quoted
from locum.server.folder.text import Text

MAX_FILE_BYTES = 10_000_000


def read(folder: Folder, name: str, first: int, count: int | None) -> str:
    """Up to `count` numbered lines of a text file from line `first`, and never more than a page."""
    lines = load_text(folder.resolve(name), name).lines()
    if not lines:
        return "The file is empty."
    if first > len(lines):
        raise LocumError("bad_input", f"{quoted(name)} ends at line {len(lines)}.", "Ask for an earlier `line`.")
    return _render_page(lines, first, count or PAGE_LINES)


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


def load_text(path: Path, name: str) -> Text:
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
