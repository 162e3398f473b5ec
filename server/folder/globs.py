"""Globs in gitignore's dialect, as regular expressions whose work is bounded by glob length times path length."""

import re

from locum.bridge.errors import LocumError

MAX_ALTERNATIVES = 64
TOKEN = re.compile(r"\\.|\[[!^]?+.[^]]*]|.", re.DOTALL)
INNERMOST_BRACES = re.compile(r"(?<!\\)\{([^{}]*)\}")


def escape(name: str) -> str:
    return re.sub(r"[][*?{}\\ ]", r"\\\g<0>", name)


def expand_braces(glob: str) -> list[str]:
    """`*.{c,h}` as `*.c` and `*.h`."""
    plain, pending = [], [glob]
    while pending:
        each = pending.pop()
        if braces := INNERMOST_BRACES.search(each):
            pending += [each[: braces.start()] + choice + each[braces.end() :] for choice in braces[1].split(",")]
        else:
            plain.append(each)
        if len(plain) + len(pending) > MAX_ALTERNATIVES:
            raise LocumError("bad_input", f"The glob has over {MAX_ALTERNATIVES} alternatives. Use fewer braces.")
    return plain


def to_regex(glob: str) -> str:
    """What matches a whole relative path. A glob with no slash matches a name at any depth."""
    names = glob.removeprefix("/").split("/") if "/" in glob else ["**", glob]
    if names[-1] == "**":
        names.append("*")
    runs = [""]
    for name in names[:-1]:
        if name == "**":
            runs.append("")
        else:
            runs[-1] += _name(name) + "/"
    runs[-1] += _name(names[-1])
    return _join(runs, "(?:[^/]*+/)*")


def _name(glob: str) -> str:
    runs = [""]
    for token in TOKEN.findall(glob):
        if token == "*":
            runs.append("")
        else:
            runs[-1] += _character(token)
    return f"(?>{_join(runs, '[^/]*')}(?![^/]))"


def _join(runs: list[str], wildcard: str) -> str:
    """The first place where an inner run fits is as good as any, so no other is ever tried."""
    if len(runs) == 1:
        return runs[0]
    return runs[0] + "".join(f"(?>{wildcard}?{run})" for run in runs[1:-1]) + wildcard + runs[-1]


def _character(token: str) -> str:
    if token == "?":
        return "[^/]"
    if not token.endswith("]") or len(token) < 3:
        return re.escape(token[-1])
    negated = token[1] in "!^"
    members = re.findall(r"(.)(?:-(.))?", token[1 + negated : -1], re.DOTALL)
    ranges = "".join(f"{re.escape(low)}-{re.escape(max(low, high))}" for low, high in members)
    return f"[^/{ranges}]" if negated else f"(?!/)[{ranges}]"
