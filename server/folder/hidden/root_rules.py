"""What Locum's own settings hide under a root: the defaults, the `hidden` setting, and Locum's own files."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

from locum.server.folder import names
from locum.server.folder.hidden.earlier_rules import EarlierRules
from locum.server.folder.hidden.finder import RuleFinder
from locum.server.folder.matching.path_text import is_within, normalize, relative_to
from locum.server.folder.matching.patterns import Patterns, compiled


@dataclass(frozen=True)
class RootRules:
    """The rules of one root that do not depend on its files."""

    root: str
    patterns: Patterns
    """The defaults, and then the `hidden` setting. They are anchored at the root."""
    users_patterns: Patterns
    """The `hidden` setting alone, whose `!` lifts every other rule."""
    private: tuple[str, ...]
    """Locum's own files and folders."""
    env: Mapping[str, str] = field(compare=False, repr=False)
    kept: EarlierRules | None = field(compare=False)
    finder: RuleFinder = field(default_factory=RuleFinder, compare=False)

    @classmethod
    def for_root(
        cls, root: str, hidden: Sequence[str], *, private: Sequence[Path], env: Mapping[str, str], kept: Path | None
    ) -> Self:
        return cls(
            root=root,
            patterns=compiled((*names.DEFAULT_HIDDEN, *hidden)),
            users_patterns=compiled(tuple(hidden)),
            private=tuple(os.path.realpath(path) for path in private),
            env=env,
            kept=EarlierRules(kept) if kept else None,
        )

    def hides(self, path: str, *, is_folder: bool) -> bool:
        """Whether a pattern hides the last name of `path`. Ask about the folders above it separately."""
        return self.verdict(self.patterns, path, is_folder) is True

    def lifts(self, path: str, *, is_folder: bool) -> bool:
        return self.verdict(self.users_patterns, path, is_folder) is False

    def verdict(self, patterns: Patterns, path: str, is_folder: bool) -> bool | None:
        if not self.is_beneath_root(path):
            return None
        return patterns.verdict(relative_to(path, self.root), is_folder=is_folder)

    def is_beneath_root(self, path: str) -> bool:
        return path != self.root and is_within(path, self.root)

    def is_private(self, path: str) -> bool:
        return f"{normalize(path)}/".startswith(self._private_prefixes)

    @cached_property
    def _private_prefixes(self) -> tuple[str, ...]:
        return tuple(normalize(path).rstrip("/") + "/" for path in self.private)
