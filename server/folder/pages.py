"""The size of one result, which every agent passes to its model uncut."""

from collections.abc import Iterable

from locum.bridge.wording import valid_text

# Both leave room for a heading and a closing note, within 18,000 bytes and 1,900 lines.
PAGE_BYTES = 17_000
PAGE_LINES = 1_800


def first_page(lines: Iterable[str]) -> tuple[list[str], bool]:
    """As many whole lines as fit, and whether more follow."""
    page: list[str] = []
    size = 0
    for line in map(valid_text, lines):
        size += len(line.encode()) + 1
        if size > PAGE_BYTES or len(page) == PAGE_LINES:
            return page, True
        page.append(line)
    return page, False
