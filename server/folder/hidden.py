"""Decides which names under a root are hidden."""

import os
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Self

from locum.server.folder import globs

DEFAULT_HIDDEN = (
    ".git",
    ".env",
    ".env.*",
    "!.env.example",
    ".envrc",
    ".npmrc",
    ".netrc",
    ".pypirc",
    ".git-credentials",
    ".aws",
    ".gnupg",
    ".ssh",
    "*.tfstate",
    "*.tfstate.*",
    "id_rsa*",
    "id_dsa*",
    "id_ecdsa*",
    "id_ed25519*",
    "*.pem",
    "*.key",
    "*.p12",
    "*.pfx",
    "*.ppk",
    ".mcp.json",
    "settings.local.json",
)
# HFS+ skips these characters when it compares names.
IGNORABLE = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")


@dataclass(frozen=True)
class HiddenRules:
    """What is hidden under one root. Its methods take absolute paths, as text, since a search asks about many."""

    root: str
    patterns: tuple[str, ...]
    """Gitignore patterns, anchored at the root."""
    private_prefixes: tuple[str, ...]
    """Locum's own files and folders, each normalized and ending in a slash."""

    @classmethod
    def for_root(cls, root: str, patterns: Sequence[str], private: Sequence[Path]) -> Self:
        prefixes = tuple(_normalize(os.path.realpath(path)).rstrip("/") + "/" for path in private)
        return cls(root, (*DEFAULT_HIDDEN, *patterns), prefixes)

    def hides(self, path: str, *, is_folder: bool) -> bool:
        """Whether a pattern hides the last name of `path`. Ask about the folders above it separately."""
        if path == self.root or not is_within(path, self.root):
            return False
        relative = path[len(self.root) :].lstrip("/")
        match = _compile(self.patterns, is_folder).fullmatch(_normalize(relative))
        return match is not None and match.lastindex is not None

    def is_private(self, path: str) -> bool:
        return f"{_normalize(path)}/".startswith(self.private_prefixes)


def is_within(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or lies under it, judged by the text alone."""
    return f"{path}/".startswith(folder.rstrip("/") + "/")


def _normalize(text: str) -> str:
    """One spelling for all the spellings that some file system takes for the same name."""
    if text.isascii():
        return text.lower()
    decomposed = unicodedata.normalize("NFD", IGNORABLE.sub("", text))
    return unicodedata.normalize("NFC", decomposed.casefold())


@lru_cache(maxsize=64)
def _compile(patterns: tuple[str, ...], for_folders: bool) -> re.Pattern[str]:
    """One expression in which the last pattern that fits wins, and sets a group unless it is a `!` pattern."""
    alternatives = []
    for line in reversed(patterns):
        ends_in_escaped_space = line.endswith("\\ ")
        pattern = _normalize(line if ends_in_escaped_space else line.rstrip())
        if not pattern or pattern.startswith("#"):
            continue
        if pattern.endswith("/") and not for_folders:
            continue
        regex = globs.to_regex(pattern.removeprefix("!").removesuffix("/"))
        alternatives.append(regex if pattern.startswith("!") else f"{regex}()")
    return re.compile("|".join(alternatives))
