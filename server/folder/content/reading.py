"""Reads one file. These functions block, so they run in a worker thread."""

import codecs
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from anyio import from_thread

from locum.bridge.acp.messages import ImageBlock
from locum.bridge.errors import LocumError
from locum.bridge.wording import quoted, valid_text
from locum.server.folder.content.images import MAX_IMAGE_BYTES, as_image, image_type
from locum.server.folder.content.text import ENCODING_BY_BOM, Text, bom_of
from locum.server.folder.pages import PAGE_BYTES, PAGE_LINES, first_page

MAX_FILE_BYTES = 10_000_000
# Past this size, the lines after a page are not counted.
MAX_COUNTED_BYTES = 500_000_000
CHUNK_BYTES = 1_000_000
NOT_UTF8 = "(This file is not UTF-8. Each \ufffd stands for bytes that cannot be shown.)"


@dataclass(frozen=True)
class Shown:
    """What a read gives."""

    text: str
    image: ImageBlock | None = None
    data: bytes | None = None
    """The file's whole content, unless it is too large to be written."""


@dataclass(frozen=True)
class _Range:
    """Some lines of a file, starting with the first that was asked for."""

    lines: list[str]
    total: int | None
    """How many lines the file has, if they were counted."""
    is_utf8: bool


def read(path: Path, name: str, *, first: int, count: int | None) -> Shown:
    """An image, or up to `count` numbered lines of a text file from line `first`, and never more than a page."""
    count = min(count or PAGE_LINES, PAGE_LINES)
    with _opened(path, name) as file:
        size = os.fstat(file.fileno()).st_size
        start = file.read(CHUNK_BYTES)
        file.seek(0)
        if image_type(start):
            return _show_image(file, name, size)
        if size > MAX_FILE_BYTES:
            found = _stream_range(_decoded(file, name, start), first=first, count=count, size=size)
            return Shown(_render(found, name, first))
        data = file.read(size)
    text = _decode(data, name)
    lines = text.lines()
    found = _Range(lines[first - 1 : first - 1 + count], len(lines), text.is_utf8)
    return Shown(_render(found, name, first), data=data)


def load(path: Path, name: str, max_bytes: int = MAX_FILE_BYTES) -> bytes:
    """The bytes of the regular file at a checked path, which the caller knows as `name`."""
    with _opened(path, name) as file:
        size = os.fstat(file.fileno()).st_size
        _require_size(size, name, max_bytes, advice="read_file and search_files can show parts of it.")
        return file.read(size)


def load_text(path: Path, name: str) -> Text:
    return _decode(load(path, name), name)


def read_text(path: str) -> str:
    """The text of a file that Locum reads for itself, such as an ignore file, or "" if there is none."""
    if not os.access(path, os.R_OK) or not os.path.isfile(path):
        return ""
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_FILE_BYTES)
    except OSError:
        return ""
    text = Text.decode(data)
    return text.body if text else os.fsdecode(data)


@contextmanager
def _opened(path: Path, name: str) -> Iterator[BinaryIO]:
    try:
        mode = path.lstat().st_mode
        if stat.S_ISDIR(mode):
            raise LocumError("bad_input", f"{quoted(name)} is a folder.", "Name a file; search_files lists them.")
        if not stat.S_ISREG(mode):
            raise LocumError("bad_input", f"{quoted(name)} is a device, pipe or socket.", "Name a regular file.")
        # These flags protect against a link or a pipe that has taken the file's place since the check.
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        with open(descriptor, "rb") as file:
            yield file
    except OSError as error:
        raise LocumError("bad_input", f"Cannot read {quoted(name)}: {error.strerror}.", "Check the path.") from error


def _require_size(size: int, name: str, max_bytes: int, *, advice: str) -> None:
    if size > max_bytes:
        cause = f"{quoted(name)} is too large: {size:,} bytes, and the limit is {max_bytes:,}."
        raise LocumError("limit", cause, advice)


def _decode(data: bytes, name: str) -> Text:
    text = Text.decode(data)
    if text is None:
        raise _binary_error(name)
    return text


def _binary_error(name: str) -> LocumError:
    advice = "These tools work on text, and read_file also shows a PNG, JPEG, GIF or WebP image."
    return LocumError("bad_input", f"{quoted(name)} is a binary file.", advice)


def _show_image(file: BinaryIO, name: str, size: int) -> Shown:
    _require_size(size, name, MAX_IMAGE_BYTES, advice="Go on without this image, or use a smaller copy.")
    data = file.read(size)
    return Shown(f"The image {quoted(name)} follows. If you cannot see it, say so.", as_image(data), data)


def _decoded(file: BinaryIO, name: str, start: bytes) -> Iterator[str]:
    """The text of a file that begins with the bytes `start`, in pieces."""
    bom = bom_of(start)
    encoding = ENCODING_BY_BOM[bom]
    errors = "surrogateescape" if encoding == "utf-8" else "replace"
    if "\0" in start.decode(encoding, errors):
        raise _binary_error(name)
    file.seek(len(bom))
    for piece in codecs.iterdecode(iter(lambda: file.read(CHUNK_BYTES), b""), encoding, errors):
        from_thread.check_cancelled()
        yield piece


def _stream_range(pieces: Iterator[str], *, first: int, count: int, size: int) -> _Range:
    """A range of a file of any size, of which little more than a page is held at once."""
    newlines = 0
    kept = ""
    is_in_last_line = False
    total = None
    for piece in pieces:
        to_skip = max(first - 1 - newlines, 0)
        in_piece = piece.count("\n")
        newlines += in_piece
        is_in_last_line = not piece.endswith("\n")
        if len(kept) > PAGE_BYTES:
            if size > MAX_COUNTED_BYTES:
                break
        elif in_piece >= to_skip:
            kept += piece.split("\n", to_skip)[-1]
    else:
        total = newlines + 1 if is_in_last_line else newlines
    lines = Text(kept).lines()[:count]
    return _Range(lines, total, Text("".join(lines)).is_utf8)


def _render(found: _Range, name: str, first: int) -> str:
    if found.total == 0:
        return "The file is empty."
    if not found.lines:
        raise LocumError("bad_input", f"{quoted(name)} ends at line {found.total}.", "Ask for an earlier `line`.")
    page, _ = first_page(f"{number}\t{line}" for number, line in enumerate(found.lines, first))
    if not page:
        page = [_cut_line(found.lines[0], first)]
    last = first - 1 + len(page)
    if not found.is_utf8:
        page.append(NOT_UTF8)
    if last != found.total:
        of_total = f" of {found.total}" if found.total else ""
        page.append(f"(Lines {first}-{last}{of_total}. For more, call read_file with line={last + 1}.)")
    return "\n".join(page)


def _cut_line(line: str, number: int) -> str:
    """The beginning of a line that is longer than a page, with a note that says so."""
    beginning = valid_text(line).encode()[:PAGE_BYTES].decode(errors="ignore")
    return (
        f"{number}\t{beginning}\n"
        f"(Line {number} is cut after {len(beginning):,} characters. "
        "search_files shows the part of a long line around a match.)"
    )
