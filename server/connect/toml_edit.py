"""Sets one value in TOML, and leaves the rest of the text as it is."""

import re
from collections.abc import Sequence
from typing import Any

import tomlkit
from tomlkit.items import InlineTable

# Editors look for lines such as `#:schema` at the very top.
TOML_DIRECTIVES = re.compile(r"\A(#:.*\n)*")


def put(text: str, keys: Sequence[str], value: Any) -> str:
    """`text` with `value` under `keys`, all but the last of which name tables that exist."""
    *table_keys, key = keys
    document = tomlkit.parse(text)
    table: Any = document
    for table_key in table_keys:
        table = table[table_key]
    old = table.get(key)

    # tomlkit would put a new table or a new top-level key among dotted keys, or between a comment and its subject.
    if isinstance(value, dict) and not isinstance(table, InlineTable):
        return _append_table(text, keys, value)
    if old is None and table is document:
        return _prepend_key(text, key, value)

    if isinstance(old, list) and value[: len(old)] == old:
        old.extend(value[len(old) :])  # Extending the list keeps the comments among its items.
    else:
        table[key] = value
    return tomlkit.dumps(document)


def _append_table(text: str, keys: Sequence[str], table: dict[str, Any]) -> str:
    for key in reversed(keys):
        table = {key: table}
    addition = tomlkit.dumps(table)
    return f"{text}\n{addition}" if text else addition


def _prepend_key(text: str, key: str, value: Any) -> str:
    line = tomlkit.dumps({key: value})
    return TOML_DIRECTIVES.sub(lambda directives: directives[0] + line, text)
