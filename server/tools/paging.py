"""Cutting a long text into pages that join to exactly that text. Offsets count bytes of UTF-8."""

import codecs
from dataclasses import dataclass

from locum.bridge.errors import LocumError

# Some clients move a result of over 2,000 lines into a file.
MAX_LINES = 1900


@dataclass(frozen=True)
class Page:
    text: str = ""
    next_offset: int | None = None
    total: int = 0


def page(window: bytes, offset: int, total: int) -> Page:
    """`window` is a page's worth of bytes from `offset`, in a text of `total` bytes."""
    if offset > total or (window and window[0] & 0xC0 == 0x80):
        raise LocumError("bad_input", f"No page of these {total} bytes starts at {offset}. Use 0, or a `next_offset`.")
    *whole_lines, rest = window.split(b"\n", MAX_LINES)
    if len(whole_lines) == MAX_LINES:
        window = window[: len(window) - len(rest)]
    text, used = codecs.utf_8_decode(window, "strict", False)
    return Page(text, offset + used if offset + used < total else None, total)


def page_of(whole: bytes, offset: int, most: int) -> Page:
    return page(whole[offset : offset + most], offset, len(whole))
