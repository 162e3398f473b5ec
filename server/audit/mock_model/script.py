"""The lines that steer the scripted model from inside a prompt, and what the model does about them.

A line reads `script: call('locum:read_file', {'path': 'a.txt'})`. Its arguments are Python literals,
whose two kinds of quote keep a nested line readable.
"""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

_LINE = re.compile(r"script: (say|call|fail|pause)\((.*)\)")


def say(text: str) -> str:
    """A line that makes `text` the answer."""
    return _line("say", text)


def call(tool: str, /, **arguments: Any) -> str:
    """A line that calls a tool, offered or not. `server:tool` names a tool of an MCP server."""
    return _line("call", tool, arguments)


def fail(status: int, message: str = "The script asked for this error.") -> str:
    """A line that answers with an HTTP error, however often the agent tries."""
    return _line("fail", status, message)


def pause(seconds: float) -> str:
    """A line that keeps the model silent before its next step."""
    return _line("pause", seconds)


def _line(verb: str, *arguments: Any) -> str:
    return f"script: {verb}({', '.join(map(repr, arguments))})"


@dataclass(frozen=True)
class Say:
    text: str


@dataclass(frozen=True)
class Call:
    tool: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Fail:
    status: int
    message: str


@dataclass(frozen=True)
class Pause:
    seconds: float


def steps(prompt: str) -> list[Say | Call | Fail | Pause]:
    """The steps in a prompt. A line that only looks like one is ordinary text."""
    found: list[Say | Call | Fail | Pause] = []
    for verb, literals in _LINE.findall(prompt):
        try:
            arguments = ast.literal_eval(f"[{literals}]")
        except (SyntaxError, ValueError, TypeError):
            continue
        # A failure ends its turn, so what follows is a later prompt that the agent joined to the unanswered one.
        if found and isinstance(found[-1], Fail):
            found.clear()
        match verb, arguments:
            case "say", [str(text)]:
                found.append(Say(text))
            case "call", [str(tool), dict(given)]:
                found.append(Call(tool, given))
            case "fail", [int(status), str(message)]:
                found.append(Fail(status, message))
            case "pause", [int(seconds) | float(seconds)]:
                found.append(Pause(seconds))
    return found


def next_move(prompt: str, results: Sequence[str], tools: Sequence[str]) -> tuple[float, Say | Call | Fail]:
    """How long to keep silent and what to do then, given the results of the calls made so far."""
    seconds, calls = 0.0, 0
    answer = Say("\n".join(results) or "ok")
    for step in steps(prompt):
        match step:
            case Say():
                answer = step
            case Call() if calls < len(results):
                seconds, calls = 0.0, calls + 1
            case Call(tool, arguments):
                return seconds, Call(_spell(tool, tools), arguments)
            case Fail():
                return seconds, step
            case Pause():
                seconds += step.seconds
    return seconds, answer


def _spell(wanted: str, offered: Sequence[str]) -> str:
    """The agent's name for a tool, or the name that it would have if it were offered."""
    if wanted in offered:
        return wanted
    server, _, tool = wanted.rpartition(":")
    if not server:
        return min((name for name in offered if re.search(rf"[\W_]{re.escape(tool)}$", name)), key=len, default=tool)
    # The prefix runs to the end of the first separator after the server's name: mcp__locum__, locum-, ...
    prefix = re.compile(rf".*?{re.escape(server)}[^\W_]*[\W_]+")
    exact = re.compile(rf".*{re.escape(server)}.*[\W_]{re.escape(tool)}")
    siblings = (found[0] + tool for name in offered if (found := prefix.match(name)))
    return min(filter(exact.fullmatch, offered), key=len, default=None) or next(siblings, f"mcp__{server}__{tool}")
