"""Compares and splits paths by their text, which is far quicker than with `Path` when a search asks about many."""

import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

# HFS+ skips these characters when it compares names.
IGNORABLE = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")


def normalize(text: str) -> str:
    """One spelling for all the spellings that some file system takes for the same name."""
    if text.isascii():
        return text.lower()
    decomposed = unicodedata.normalize("NFD", IGNORABLE.sub("", text))
    return unicodedata.normalize("NFC", decomposed.casefold())


def is_within(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or lies under it, judged by the text alone."""
    return f"{path}/".startswith(folder.rstrip("/") + "/")


def relative_to(path: str, folder: str) -> str:
    """The part of `path` after `folder`, which holds it."""
    return path[len(folder) :].lstrip("/")


def parent_of(name: str) -> str:
    return name.rpartition("/")[0]


def folders_above(name: str) -> Iterator[str]:
    """`a/b` and then `a`, for `a/b/c`."""
    while name := parent_of(name):
        yield name


def prefix_in(top: Path, folder: Path) -> str:
    """The way down from `top` to `folder`, with a slash after each name. It is empty for `top` itself."""
    return "".join(f"{part}/" for part in folder.relative_to(top).parts)
