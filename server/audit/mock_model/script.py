"""The lines that steer the scripted model from inside a prompt, and what the model does about them.

A line reads `script: call('locum:read_file', {'path': 'a.txt'})`. Its arguments are Python literals,
whose two kinds of quote keep a nested line readable.
"""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

_SCRIPT_LINE = re.compile(r"script: (say|call|fail|pause)\((.*)\)")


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
    literals = ", ".join(repr(argument) for argument in arguments)
    return f"script: {verb}({literals})"


@dataclass(frozen=True)
class SayStep:
    """The model answers with text."""

    text: str


@dataclass(frozen=True)
class CallStep:
    """The model calls a tool."""

    tool: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class FailStep:
    """The model answers with an HTTP error."""

    status: int
    message: str


@dataclass(frozen=True)
class PauseStep:
    """The model keeps silent before its next step."""

    seconds: float


ScriptStep = SayStep | CallStep | FailStep | PauseStep


def steps(prompt: str) -> list[ScriptStep]:
    """The steps in a prompt. A line that only looks like a step is ordinary text."""
    found: list[ScriptStep] = []
    for verb, literals in _SCRIPT_LINE.findall(prompt):
        step = _parse_step(verb, literals)
        if step is None:
            continue
        # A failure ends its turn, so what follows is a later prompt that the agent joined to the unanswered one.
        if found and isinstance(found[-1], FailStep):
            found.clear()
        found.append(step)
    return found


def _parse_step(verb: str, literals: str) -> ScriptStep | None:
    try:
        values = ast.literal_eval(f"[{literals}]")
    except (SyntaxError, ValueError, TypeError):
        return None
    match verb, values:
        case "say", [str(text)]:
            return SayStep(text)
        case "call", [str(tool), dict(arguments)]:
            return CallStep(tool, arguments)
        case "fail", [int(status), str(message)]:
            return FailStep(status, message)
        case "pause", [int(seconds) | float(seconds)]:
            return PauseStep(seconds)
        case _:
            return None


def next_step(prompt: str, results: Sequence[str], tools: Sequence[str]) -> tuple[float, SayStep | CallStep | FailStep]:
    """How long to keep silent and what to do then, given the results of the calls made so far."""
    delay = 0.0
    calls_done = 0
    answer = SayStep("\n".join(results) or "ok")
    for step in steps(prompt):
        match step:
            case SayStep():
                answer = step
            case CallStep() if calls_done < len(results):
                calls_done += 1
                delay = 0.0  # The pauses before a finished call are over.
            case CallStep(tool, arguments):
                return delay, CallStep(_agents_name_for(tool, tools), arguments)
            case FailStep():
                return delay, step
            case PauseStep():
                delay += step.seconds
    return delay, answer


def _agents_name_for(wanted: str, offered: Sequence[str]) -> str:
    """The agent's name for a tool, or the name that the tool would have if it were offered."""
    if wanted in offered:
        return wanted
    server, _, tool = wanted.rpartition(":")
    ends_in_tool = [name for name in offered if re.search(rf"[\W_]{re.escape(tool)}$", name)]
    if not server:
        return min(ends_in_tool, key=len, default=tool)
    from_server = [name for name in ends_in_tool if server in name.removesuffix(tool)]
    if from_server:
        return min(from_server, key=len)
    return _tool_prefix(server, offered) + tool


def _tool_prefix(server: str, offered: Sequence[str]) -> str:
    """What the agent puts before the names of a server's tools, such as `mcp__locum__` or `locum-`."""
    # The prefix runs to the end of the first separator after the server's name.
    prefix = re.compile(rf".*?{re.escape(server)}[^\W_]*[\W_]+")
    for name in offered:
        if match := prefix.match(name):
            return match[0]
    return f"mcp__{server}__"
