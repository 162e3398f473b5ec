"""Reading and merging JSON that may have any shape, as agents' messages and users' files do."""

import re
from collections.abc import Mapping
from typing import Any


def merge(under: Any, over: Any, *, join_lists: bool = False) -> Any:
    if isinstance(under, dict) and isinstance(over, dict):
        return under | {key: merge(under.get(key), value, join_lists=join_lists) for key, value in over.items()}
    if join_lists and isinstance(under, list) and isinstance(over, list):
        return under + over
    return over


def dig(value: Any, *keys: str) -> Any:
    """The value beneath `keys`, or None where the way ends early."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def objects(value: Any) -> list[dict[str, Any]]:
    """The objects in what should be a list of them."""
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def matches(match: Mapping[str, str], message: Any) -> bool:
    found = ((pattern, dig(message, *path.split("."))) for path, pattern in match.items())
    return bool(match) and all(re.fullmatch(pattern, "" if value is None else str(value)) for pattern, value in found)
