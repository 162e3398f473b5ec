"""Cutting a long text into pages that join to exactly that text. Offsets count bytes of UTF-8."""

import codecs
from dataclasses import dataclass

from locum.bridge.errors import LocumError
from locum.server.store.records import ByteRange, Excerpt

# Some clients move a result of over 2,000 lines into a file.
MAX_LINES = 1900


@dataclass(frozen=True)
class Page:
    """One page of a text that has `total` bytes."""

    text: str = ""
    next_offset: int | None = None
    total: int = 0


def to_page(excerpt: Excerpt) -> Page:
    """As much of an excerpt as makes whole characters, and not too many lines."""
    data = excerpt.data
    if excerpt.offset > excerpt.total or _starts_inside_a_character(data):
        cause = f"No page of these {excerpt.total} bytes starts at {excerpt.offset}."
        raise LocumError("bad_input", cause, "Use 0, or a `next_offset`.")
    *whole_lines, rest = data.split(b"\n", MAX_LINES)
    if len(whole_lines) == MAX_LINES:
        data = data[: len(data) - len(rest)]
    text, used = codecs.utf_8_decode(data, "strict", False)
    end = excerpt.offset + used
    return Page(text, end if end < excerpt.total else None, excerpt.total)


def page_of(whole: bytes, offset: int, size: int) -> Page:
    return to_page(Excerpt.of(whole, ByteRange(offset, size)))


def _starts_inside_a_character(data: bytes) -> bool:
    return bool(data) and 0x80 <= data[0] < 0xC0
