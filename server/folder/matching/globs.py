"""Turns gitignore-style globs into regular expressions whose work is bounded by glob length times path length."""

import re

from locum.bridge.errors import LocumError

MAX_ALTERNATIVES = 64
# An escaped character, a set in brackets, or any one character.
GLOB_TOKEN = re.compile(r"\\.|\[[!^]?+.[^]]*]|.", re.DOTALL)
SET_MEMBER = re.compile(r"(.)(?:-(.))?", re.DOTALL)
INNERMOST_BRACES = re.compile(r"(?<!\\)\{([^{}]*)\}")
ANY_FOLDERS = "(?:[^/]*+/)*"
ANY_CHARACTERS = "[^/]*"
END_OF_NAME = "(?![^/])"


def escape(name: str) -> str:
    """The glob that matches `name` and nothing else."""
    return re.sub(r"[][*?{}\\ ]", r"\\\g<0>", name)


def expand_braces(glob: str) -> list[str]:
    """`*.{c,h}` as `*.c` and `*.h`."""
    expanded = []
    pending = [glob]
    while pending:
        current = pending.pop()
        if braces := INNERMOST_BRACES.search(current):
            before = current[: braces.start()]
            after = current[braces.end() :]
            pending += [before + choice + after for choice in braces[1].split(",")]
        else:
            expanded.append(current)
        if len(expanded) + len(pending) > MAX_ALTERNATIVES:
            raise LocumError("bad_input", f"The glob has over {MAX_ALTERNATIVES} alternatives.", "Use fewer braces.")
    return expanded


def to_regex(glob: str) -> str:
    """The expression that matches a whole relative path. A glob with no slash matches a name at any depth."""
    names = glob.removeprefix("/").split("/") if "/" in glob else ["**", glob]
    if names[-1] == "**":
        names.append("*")
    pieces = [""]
    for name in names[:-1]:
        if name == "**":
            pieces.append("")
        else:
            pieces[-1] += name_regex(name) + "/"
    pieces[-1] += name_regex(names[-1])
    return _join(pieces, ANY_FOLDERS)


def name_regex(glob: str) -> str:
    """The expression that matches one name."""
    pieces = [""]
    for token in GLOB_TOKEN.findall(glob):
        if token == "*":
            pieces.append("")
        else:
            pieces[-1] += _character_regex(token)
    return f"(?>{_join(pieces, ANY_CHARACTERS)}{END_OF_NAME})"


def _join(pieces: list[str], wildcard: str) -> str:
    """Put `wildcard` between the pieces.

    The first place where an inner piece fits is as good as any, so an atomic group rules out backtracking.
    """
    if len(pieces) == 1:
        return pieces[0]
    first, *inner, last = pieces
    middle = "".join(f"(?>{wildcard}?{piece})" for piece in inner)
    return first + middle + wildcard + last


def _character_regex(token: str) -> str:
    if token == "?":
        return "[^/]"
    is_set = len(token) >= 3 and token.endswith("]")
    if not is_set:
        return re.escape(token[-1])
    members = token[1:-1]
    if members.startswith(("!", "^")):
        return f"[^/{_ranges(members[1:])}]"
    return f"(?!/)[{_ranges(members)}]"


def _ranges(members: str) -> str:
    """Each member of a set as a range. A backwards range, such as `z-a`, holds only its first character."""
    return "".join(f"{re.escape(low)}-{re.escape(max(low, high))}" for low, high in SET_MEMBER.findall(members))
