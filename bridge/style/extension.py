"""A style that is another style with changes, as for an agent that is a fork of another."""

import re
from typing import Any

from locum.bridge.style.strict import Strict
from locum.bridge.system.jsondata import merge

# These describe one program and what it was tested with, so another style never has them from its base.
NOT_INHERITED = ("name", "agent", "for_versions", "rank", "notes", "install", "verified", "seal", "extends")


class Extends(Strict):
    """The built-in style that another starts from. Objects are merged by key, and any other value is replaced."""

    style: str
    """The name of the built-in style. Its canaries are inherited too, and those of this style are added to them."""
    rename: dict[str, str] = {}
    """Text to replace in every key and value that is inherited."""
    also: dict[str, str] = {}
    """After that, an item of a list that holds one of these keys is followed by a copy with the value in its place."""

    def style_from(self, base: dict[str, Any], changes: dict[str, Any]) -> Any:
        inherited = {key: value for key, value in base.items() if key not in NOT_INHERITED}
        return merge(self._renamed(inherited), changes)

    def canaries_from(self, base: Any, additions: Any) -> Any:
        if base is None:
            return additions
        return merge(self._renamed(base), additions or {}, join_lists=True)

    def _renamed(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._renamed(key): self._renamed(item) for key, item in value.items()}
        if isinstance(value, list):
            return [each for item in value for each in self._spellings(self._renamed(item))]
        longest_first = sorted(filter(None, self.rename), key=len, reverse=True)
        if isinstance(value, str) and longest_first:
            return re.sub("|".join(map(re.escape, longest_first)), lambda found: self.rename[found[0]], value)
        return value

    def _spellings(self, item: Any) -> list[Any]:
        spellings = [item]
        if isinstance(item, str):
            for usual, other in self.also.items():
                spellings += [each.replace(usual, other) for each in spellings if usual in each]
        return spellings
