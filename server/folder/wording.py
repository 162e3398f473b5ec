"""Puts counts and names into sentences."""

from collections.abc import Sequence

MAX_QUOTED_CHARACTERS = 200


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
    if len(text) > MAX_QUOTED_CHARACTERS:
        text = text[:MAX_QUOTED_CHARACTERS] + "..."
    return repr(text)
