"""Sets one value in JSON with comments, and leaves the rest of the text as it is."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from locum.bridge.system import files

# The text has been parsed already, so tokens need only be told apart, not checked.
JSON_TOKEN = re.compile(
    r"""
      (?P<comment> //[^\r\n]* | /\*.*?\*/ )
    | "(?:[^"\\]|\\.)*"  # A string.
    | '(?:[^'\\]|\\.)*'  # A string in single quotes.
    | [{}\[\]:,]         # Punctuation.
    | [^\s{}\[\]:,/]+    # A number or a bare word.
    """,
    re.VERBOSE | re.DOTALL,
)
COMMENTS_ON_THE_LINE = re.compile(r"(?:[ \t]*(?://[^\r\n]*|/\*.*?\*/))*", re.DOTALL)

Tokens = list[re.Match[str]]


@dataclass(frozen=True)
class _Member:
    """One key of an object, and the tokens of its value."""

    key: re.Match[str]
    value: Tokens

    @property
    def name(self) -> str:
        spelling = self.key[0]
        is_quoted = spelling.startswith(('"', "'"))
        return str(files.parse(spelling, ".json")) if is_quoted else spelling


def is_blank(text: str) -> bool:
    """Whether `text` holds nothing but white space and comments."""
    return not _tokens(text)


def put(text: str, keys: Sequence[str], value: Any) -> str:
    """`text` with `value` under `keys`, all but the last of which name objects that exist."""
    *table_keys, key = keys
    table = _tokens(text)
    for table_key in table_keys:
        table = _members(table)[table_key].value
    member = _members(table).get(key)
    if member is None:
        return _append(text, table=table, key=key, value=value)
    start = member.value[0].start()
    end = member.value[-1].end()
    return text[:start] + _render(value, _indent_at(text, start), _indent_step(text)) + text[end:]


def _tokens(text: str) -> Tokens:
    return [token for token in JSON_TOKEN.finditer(text) if not token["comment"]]


def _members(table: Tokens) -> dict[str, _Member]:
    """The members of an object. Of two with one name the last counts, as it does for a parser."""
    groups: list[Tokens] = [[]]
    depth = 0
    for token in table[1:-1]:
        if token[0] in ("{", "["):
            depth += 1
        elif token[0] in ("}", "]"):
            depth -= 1
        if token[0] == "," and depth == 0:
            groups.append([])
        else:
            groups[-1].append(token)
    # A group is a key, a colon and a value. A trailing comma leaves an empty group.
    members = [_Member(key=group[0], value=group[2:]) for group in groups if group]
    return {member.name: member for member in members}


def _append(text: str, *, table: Tokens, key: str, value: Any) -> str:
    opening_brace = table[0]
    last_token = table[-2]
    closing_brace = table[-1]
    step = _indent_step(text)
    outer_indent = _indent_at(text, opening_brace.start())
    indent = outer_indent + step

    comma = "" if last_token[0] in ("{", ",") else ","
    # A comment on the last member's line stays with that member.
    comments = COMMENTS_ON_THE_LINE.match(text, last_token.end())
    assert comments
    member = f"\n{indent}{json.dumps(key)}: {_render(value, indent, step)}"
    if "\n" not in text[comments.end() : closing_brace.start()]:
        member += f"\n{outer_indent}"
    return text[: last_token.end()] + comma + comments[0] + member + text[comments.end() :]


def _render(value: Any, indent: str, step: str) -> str:
    return json.dumps(value, indent=step, ensure_ascii=False).replace("\n", f"\n{indent}")


def _indent_at(text: str, position: int) -> str:
    """The indentation of the line that holds `position`."""
    line_start = text.rfind("\n", 0, position) + 1
    line = text[line_start:position]
    return line.removesuffix(line.lstrip(" \t"))


def _indent_step(text: str) -> str:
    """One level of the file's own indentation."""
    indented = re.search(r'^([ \t]+)"', text, re.MULTILINE)
    return indented[1] if indented else "  "
