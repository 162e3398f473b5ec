"""Finds an edit's `old` in a file, and says how it differs where it nearly occurs. All text here has LF endings."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import groupby, islice

from locum.bridge.errors import LocumError
from locum.server.folder.content.text import UNDECODED_BYTE

REPLACEMENT_CHARACTER = "\ufffd"
BLANKS = "\\s\u00ad\u200b-\u200d\u2060\ufeff"
BLANK_RUN = re.compile(f"[{BLANKS}]*")
VISIBLE = re.compile(f"[^{BLANKS}]")
LINE_NUMBER = re.compile(r"^ *\d+\t", re.MULTILINE)
# Each of these is easily taken for the character that it maps to.
LOOK_ALIKES = str.maketrans(
    dict.fromkeys('"`\u00b4\u2018\u2019\u201a\u201c\u201d\u201e\u2032\u2033', "'")
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-")
)
PLAIN_NAMES = {" ": "space", "\t": "tab", "\n": "line break", "\r": "carriage return"}
MIN_MATCHING_START = 20
MAX_KINDS_NAMED = 4
EXCERPT_RADIUS = 100
COPY_EXACTLY = "Copy the text exactly, with its indentation and without line numbers."


def find(text: str, old: str, *, every: bool) -> list[int]:
    """The offset of `old`, which must occur exactly once, or with `every` those of all its occurrences."""
    if not old:
        raise LocumError(
            "bad_input", "`old` is empty.", "Give the text to replace, or use write_file for a whole file."
        )
    first = text.find(old)
    if first < 0:
        raise _not_found(text, old)
    if every:
        return list(_occurrences(text, old))
    second = text.find(old, first + 1)
    if second >= 0:
        count = max(text.count(old), 2)  # str.count skips occurrences that overlap.
        lines = line_numbers(text, [first, second])
        raise LocumError(
            "bad_input",
            cause=f"`old` occurs {count} times, first at lines {lines[0]} and {lines[1]}.",
            advice="Add some of the text around it, so that it occurs once, or set `all` to replace every one.",
        )
    return [first]


def line_numbers(text: str, offsets: Sequence[int]) -> list[int]:
    """The line of each of some ascending offsets."""
    numbers = []
    line = 1
    previous = 0
    for offset in offsets:
        line += text.count("\n", previous, offset)
        numbers.append(line)
        previous = offset
    return numbers


def _occurrences(text: str, old: str) -> Iterator[int]:
    offset = text.find(old)
    while offset >= 0:
        yield offset
        offset = text.find(old, offset + len(old))


def _not_found(text: str, old: str) -> LocumError:
    missing = "`old` does not occur in the file."
    if REPLACEMENT_CHARACTER in old and UNDECODED_BYTE.search(text):
        return LocumError(
            "bad_input",
            cause=f"{missing} The file is not UTF-8, and {REPLACEMENT_CHARACTER} stands for an unknown byte.",
            advice="Choose an `old` that lies between such bytes.",
        )
    unnumbered = LINE_NUMBER.sub("", old)
    if unnumbered and unnumbered in text:
        return LocumError("bad_input", f"{missing} It has line numbers in it.", "Leave those out, with their tabs.")
    difference = _near_miss(text, old) or _parting(text, old)
    if not difference:
        return LocumError("bad_input", missing, f"Read the file again. {COPY_EXACTLY}")
    offset, in_file, in_old = difference
    line = line_numbers(text, [offset])[0]
    cause = f"{missing} It nearly does, but line {line} has {in_file} where `old` has {in_old}."
    return LocumError("bad_input", cause=cause, advice=COPY_EXACTLY, output=_excerpt(text, offset))


def _loosely(text: str) -> str:
    return BLANK_RUN.sub("", text).translate(LOOK_ALIKES)


def _near_miss(text: str, old: str) -> tuple[int, str, str] | None:
    """The first difference, if `old` occurs but for its blanks, quotes and dashes."""
    loose_old = _loosely(old)
    loose_start = _loosely(text).find(loose_old)
    if not loose_old or loose_start < 0:
        return None
    in_file = list(islice(VISIBLE.finditer(text), max(loose_start - 1, 0), loose_start + len(loose_old)))
    file_end = in_file.pop(0).end() if loose_start else 0
    old_end = 0
    for file_character, old_character in zip(in_file, VISIBLE.finditer(old), strict=True):
        file_gap = text[file_end : file_character.start()]
        old_gap = old[old_end : old_character.start()]
        # `old` may begin in the middle of a run of blanks.
        gaps_agree = file_gap == old_gap or (old_end == 0 and file_gap.endswith(old_gap))
        if not gaps_agree:
            if old_end == 0 and "\n" not in old_gap:
                file_gap = file_gap.rpartition("\n")[2]
            return _gap_difference(file_character.start() - len(file_gap), file_gap, old_gap)
        if file_character[0] != old_character[0]:
            return file_character.start(), _describe(file_character[0]), _describe(old_character[0])
        file_end = file_character.end()
        old_end = old_character.end()
    trailing = BLANK_RUN.match(text, file_end)
    assert trailing
    return _gap_difference(file_end, trailing[0], old[old_end:])


def _gap_difference(offset: int, file_gap: str, old_gap: str) -> tuple[int, str, str]:
    """Compares two runs of blanks line by line, so that the line which is named is the one that differs."""
    file_lines = file_gap.splitlines(keepends=True)
    old_lines = old_gap.splitlines(keepends=True)
    while file_lines and old_lines and file_lines[0] == old_lines[0]:
        offset += len(file_lines.pop(0))
        old_lines.pop(0)
    return offset, _describe("".join(file_lines[:1])), _describe("".join(old_lines[:1]))


def _parting(text: str, old: str) -> tuple[int, str, str] | None:
    """Where the file and `old` part, if a fair part of the start of `old` occurs."""
    longest = 0
    too_long = len(old)
    while too_long - longest > 1:
        middle = (longest + too_long) // 2
        if old[:middle] in text:
            longest = middle
        else:
            too_long = middle
    start = old[:longest]
    if not start.strip() or len(start.strip()) < min(MIN_MATCHING_START, len(old) / 2):
        return None
    offset = text.find(start) + longest
    return offset, _describe(text[offset : offset + 1]), _describe(old[longest])


def _describe(characters: str) -> str:
    """Such as "4 spaces and a line break"."""
    runs = []
    for character, run in islice(groupby(characters), MAX_KINDS_NAMED):
        count = len(list(run))
        if character in PLAIN_NAMES:
            runs.append(f"a {PLAIN_NAMES[character]}" if count == 1 else f"{count} {PLAIN_NAMES[character]}s")
        else:
            runs.append(_name(character) if count == 1 else f"{_name(character)} {count} times")
    return " and ".join(runs) or "nothing"


def _name(character: str) -> str:
    if UNDECODED_BYTE.match(character):
        return "a byte that is not UTF-8"
    if character.isascii():
        return repr(character)
    return f"U+{ord(character):04X} {unicodedata.name(character, '')}".strip()


def _excerpt(text: str, offset: int) -> str:
    """The line at `offset`, or the part of a long line around it."""
    before = text[max(offset - EXCERPT_RADIUS, 0) : offset].rpartition("\n")[2]
    after = text[offset : offset + EXCERPT_RADIUS].partition("\n")[0]
    return UNDECODED_BYTE.sub(REPLACEMENT_CHARACTER, before + after)
