"""Reading and merging JSON that may have any shape, as agents' messages and users' files do."""

import re
from collections.abc import Mapping
from typing import Any


def merge(under: Any, over: Any, *, join_lists: bool = False) -> Any:
    """Merge two objects key by key. Anywhere else, `over` replaces `under`."""
    if isinstance(under, dict) and isinstance(over, dict):
        return under | {key: merge(under.get(key), value, join_lists=join_lists) for key, value in over.items()}
    if join_lists and isinstance(under, list) and isinstance(over, list):
        return under + over
    return over


def dig(value: Any, *keys: str) -> Any:
    """The value beneath `keys`, or None if one of them is missing."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def objects(value: Any) -> list[dict[str, Any]]:
    """The objects in what should be a list of them."""
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def matches(match: Mapping[str, str], message: Any) -> bool:
    """Whether each dotted path into `message` leads to a value that fits its pattern. An empty match never does."""
    if not match:
        return False
    for path, pattern in match.items():
        value = dig(message, *path.split("."))
        text = "" if value is None else str(value)
        if not re.fullmatch(pattern, text):
            return False
    return True
