"""Puts counts and names into sentences."""

from collections.abc import Iterable, Sequence

MAX_QUOTED_CHARACTERS = 200
MAX_FILES_NAMED = 10


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def label(name: str) -> str:
    """`name`, quoted if it holds a character that could break the line or steer a terminal."""
    return name if name.isprintable() else repr(name)


def indented(lines: Sequence[str], limit: int, advice: str = "") -> list[str]:
    """The first `limit` lines of a list under a heading, and how many more there are."""
    shown = [f"  {line}" for line in lines[:limit]]
    if len(lines) > limit:
        shown.append(f"  and {len(lines) - limit:,} more. {advice}".rstrip())
    return shown


def quoted(text: str) -> str:
    """A caller's text, shortened and escaped for use in a message."""
    return repr(shortened(text, MAX_QUOTED_CHARACTERS))


def shortened(text: str, limit: int, ending: str = "...") -> str:
    """`text`, or else its first `limit` characters and then `ending`."""
    return text if len(text) <= limit else text[:limit] + ending


def some_of(texts: Sequence[str], limit: int) -> str:
    """The first `limit` texts on one line, such as "a, b and 3 more"."""
    listed = ", ".join(texts[:limit])
    rest = len(texts) - limit
    return f"{listed} and {rest:,} more" if rest > 0 else listed


def some_files(names: Iterable[str]) -> str:
    """A short list of files on one line, whatever bytes their names hold."""
    return some_of([label(valid_text(name)) for name in names], MAX_FILES_NAMED)


def valid_text(text: str) -> str:
    """Text that can be stored and sent, with a replacement character for each byte that was not UTF-8."""
    return text.encode(errors="surrogateescape").decode(errors="replace")
