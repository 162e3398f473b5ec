"""Gives new text the line endings of the text that it replaces."""

from collections import defaultdict, deque
from typing import NamedTuple

LF = "\n"
CRLF = "\r\n"


class _EndedLine(NamedTuple):
    """A line, and the ending that follows it."""

    text: str
    ending: str


def with_lf(text: str) -> str:
    return text.replace(CRLF, LF)


def usual_ending(text: str) -> str:
    """The ending that most lines of `text` have. A tie goes to LF."""
    crlf_count = text.count(CRLF)
    lf_count = text.count(LF) - crlf_count
    return CRLF if crlf_count > lf_count else LF


def with_endings_of(old: str, new: str, usual: str) -> str:
    """`new`, in which each line that `old` also has ends as it did there, and any other line ends in `usual`."""
    new = with_lf(new)
    if _all_lines_end_in(old, usual):
        return new.replace(LF, usual)
    old_lines = _ended_lines(old)
    *new_lines, unended = new.split(LF)

    # The lines that both texts end with are paired first, or a blank line would take an earlier blank's ending.
    tail = deque([unended])
    while new_lines and old_lines and new_lines[-1] == old_lines[-1].text:
        tail.appendleft(new_lines.pop() + old_lines.pop().ending)
    head = _end_lines(new_lines, old_lines, usual)
    return "".join((*head, *tail))


def _all_lines_end_in(text: str, ending: str) -> bool:
    if ending == LF:
        return CRLF not in text
    return text.count(CRLF) == text.count(LF)


def _ended_lines(text: str) -> list[_EndedLine]:
    """The lines of `text`, without a last one that has no ending."""
    lines = text.split(LF)[:-1]
    return [_EndedLine(line.removesuffix("\r"), CRLF if line.endswith("\r") else LF) for line in lines]


def _end_lines(new_lines: list[str], old_lines: list[_EndedLine], usual: str) -> list[str]:
    """Each new line with the ending of an equal old line, or else of the line whose place it takes, or `usual`."""
    endings_by_text: defaultdict[str, deque[str]] = defaultdict(deque)
    for old_line in old_lines:
        endings_by_text[old_line.text].append(old_line.ending)
    ended = []
    for index, line in enumerate(new_lines):
        if endings_by_text[line]:
            ending = endings_by_text[line].popleft()
        elif len(new_lines) == len(old_lines):
            ending = old_lines[index].ending
        else:
            ending = usual
        ended.append(line + ending)
    return ended
