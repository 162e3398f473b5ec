"""Setting one value in JSON with comments, leaving the rest of the text as it is."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyjson5

# The text has been parsed already, so tokens need only be told apart, not checked.
TOKEN = re.compile(
    r"""(?P<comment> //[^\r\n]* | /\*.*?\*/ ) | "(?:[^"\\]|\\.)*" | '(?:[^'\\]|\\.)*' | [{}\[\]:,] | [^\s{}\[\]:,/]+""",
    re.VERBOSE | re.DOTALL,
)
COMMENTS_ON_THE_LINE = re.compile(r"(?:[ \t]*(?://[^\r\n]*|/\*.*?\*/))*", re.DOTALL)

Tokens = list[re.Match[str]]


@dataclass(frozen=True)
class Member:
    key: re.Match[str]
    value: Tokens

    @property
    def name(self) -> str:
        return str(pyjson5.decode(self.key[0])) if self.key[0][0] in "\"'" else self.key[0]


def is_blank(text: str) -> bool:
    return not _tokens(text)


def put(text: str, keys: Sequence[str], value: Any) -> str:
    """`text` with `value` under `keys`, all but the last of which name objects that exist."""
    table = _tokens(text)
    for key in keys[:-1]:
        table = _members(table)[key].value
    if member := _members(table).get(keys[-1]):
        start, end = member.value[0].start(), member.value[-1].end()
        return text[:start] + _render(value, _margin(text, start), _step(text)) + text[end:]
    return _append(text, table, keys[-1], value)


def _tokens(text: str) -> Tokens:
    return [token for token in TOKEN.finditer(text) if not token["comment"]]


def _members(table: Tokens) -> dict[str, Member]:
    """The members of an object. Of two with one name the last counts, as it does for a parser."""
    groups: list[Tokens] = [[]]
    depth = 0
    for token in table[1:-1]:
        depth += (token[0] in ("{", "[")) - (token[0] in ("}", "]"))
        if token[0] == "," and depth == 0:
            groups.append([])
        else:
            groups[-1].append(token)
    members = [Member(group[0], group[2:]) for group in groups if group]
    return {member.name: member for member in members}


def _append(text: str, table: Tokens, key: str, value: Any) -> str:
    opening, last, closing = table[0], table[-2], table[-1]
    outer, step = _margin(text, opening.start()), _step(text)
    comma = "" if last[0] in ("{", ",") else ","
    # A comment on the last member's line stays with that member.
    comments = COMMENTS_ON_THE_LINE.match(text, last.end())
    assert comments
    member = f"\n{outer}{step}{json.dumps(key)}: {_render(value, outer + step, step)}"
    ending = "" if "\n" in text[comments.end() : closing.start()] else f"\n{outer}"
    return text[: last.end()] + comma + comments[0] + member + ending + text[comments.end() :]


def _render(value: Any, margin: str, step: str) -> str:
    return json.dumps(value, indent=step, ensure_ascii=False).replace("\n", f"\n{margin}")


def _margin(text: str, position: int) -> str:
    line = text[text.rfind("\n", 0, position) + 1 : position]
    return line.removesuffix(line.lstrip(" \t"))


def _step(text: str) -> str:
    """One level of the file's own indentation."""
    indented = re.search(r'^([ \t]+)"', text, re.MULTILINE)
    return indented[1] if indented else "  "
