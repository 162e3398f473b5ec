"""The size of one result, which every agent passes to its model uncut."""

from collections.abc import Iterable

# Both leave room for a heading and a closing note, within 18,000 bytes and 1,900 lines.
PAGE_BYTES = 17_000
PAGE_LINES = 1_800


def encoded(text: str) -> bytes:
    """Valid UTF-8, with a replacement character for each byte of a file or a name that was not valid."""
    return text.encode(errors="surrogateescape").decode(errors="replace").encode()


def first_page(lines: Iterable[str]) -> tuple[list[str], bool]:
    """As many whole lines as fit, and whether more follow."""
    page: list[str] = []
    size = 0
    for line in map(encoded, lines):
        size += len(line) + 1
        if size > PAGE_BYTES or len(page) == PAGE_LINES:
            return page, True
        page.append(line.decode())
    return page, False
