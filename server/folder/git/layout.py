"""Finds working trees and git's own files on disk, without running git."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from locum.server.folder.content.reading import read_text


def is_top(folder: str) -> bool:
    """Whether `folder` is the top of a working tree. In a linked working tree or a submodule, .git is a file."""
    return os.path.exists(f"{folder}/.git/HEAD") or os.path.isfile(f"{folder}/.git")


def top_above(folder: str) -> str | None:
    """The top of the nearest working tree that is `folder`, or holds it."""
    while not is_top(folder):
        if folder == "/":
            return None
        folder = os.path.dirname(folder)
    return folder


@dataclass(frozen=True)
class GitDirs:
    """Where git keeps its files for one working tree."""

    own: str
    """Holds HEAD and the index."""
    common: str
    """Holds the branches and the configuration, which linked working trees share."""

    @classmethod
    def of(cls, top: Path) -> Self:
        link = read_text(f"{top}/.git").removeprefix("gitdir:").strip()
        own = os.path.join(top, link or ".git")
        return cls(own, os.path.join(own, read_text(f"{own}/commondir").strip()))
