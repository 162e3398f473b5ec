"""The lines that steer the scripted model from inside a prompt, and what the model does about them.

A line reads `script: call('locum:read_file', {'path': 'a.txt'})`. Its arguments are Python literals,
whose two kinds of quote keep a nested line readable.
"""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

_SCRIPT_LINE = re.compile(r"script: (\w+)\((.*)\)")
CONTEXT_OVERFLOW = (
    "prompt is too long: 300000 tokens > 200000 maximum. This model's maximum context length is 200000 tokens."
)
ENDLESS_CONTINUATION = " And so on"
"""What the model adds each time that it is asked to go on past a token limit, if the script has no `say`."""

Ending = Literal["complete", "broken", "token_limit", "content_filter"]


def say(text: str) -> str:
    """A line that makes `text` the answer."""
    return _line("say", text)


def call(tool: str, /, **arguments: Any) -> str:
    """A line that calls a tool, offered or not. `server:tool` names a tool of an MCP server."""
    return _line("call", tool, arguments)


def call_forever(tool: str, /, **arguments: Any) -> str:
    """A line that calls a tool again after each result. `{n}` in an argument becomes the number of the call."""
    return _line("call_forever", tool, arguments)


def narrate(text: str) -> str:
    """A line that says `text` in the same response as the next call."""
    return _line("narrate", text)


def break_off(text: str) -> str:
    """A line that makes the first attempt at the next step stream `text`, and then drop the connection."""
    return _line("break_off", text)


def token_limit(text: str) -> str:
    """A line that says `text` and hits the token limit. An agent that asks for the rest gets the script's `say`."""
    return _line("token_limit", text)


def content_filter(text: str) -> str:
    """A line that says `text` and is then stopped by the provider's content filter."""
    return _line("content_filter", text)


def overflow() -> str:
    """A line that refuses the request as too long for the model's context."""
    return fail(400, CONTEXT_OVERFLOW)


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
    ending: Ending = "complete"


@dataclass(frozen=True)
class CallStep:
    """The model calls a tool."""

    tool: str
    arguments: dict[str, Any]
    narration: str = ""
    is_endless: bool = False


@dataclass(frozen=True)
class NarrateStep:
    """The model says something as it makes its next call."""

    text: str


@dataclass(frozen=True)
class FailStep:
    """The model answers with an HTTP error."""

    status: int
    message: str


@dataclass(frozen=True)
class PauseStep:
    """The model keeps silent before its next step."""

    seconds: float


ModelStep = SayStep | CallStep | FailStep
ScriptStep = ModelStep | NarrateStep | PauseStep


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
        case "call_forever", [str(tool), dict(arguments)]:
            return CallStep(tool, arguments, is_endless=True)
        case "narrate", [str(text)]:
            return NarrateStep(text)
        case "break_off", [str(text)]:
            return SayStep(text, "broken")
        case "token_limit", [str(text)]:
            return SayStep(text, "token_limit")
        case "content_filter", [str(text)]:
            return SayStep(text, "content_filter")
        case "fail", [int(status), str(message)]:
            return FailStep(status, message)
        case "pause", [int(seconds) | float(seconds)]:
            return PauseStep(seconds)
        case _:
            return None


def next_step(
    prompt: str, results: Sequence[str], tools: Sequence[str], *, is_retry: bool = False, is_continuation: bool = False
) -> tuple[float, ModelStep]:
    """How long to keep silent and what to do then, given the results of the calls made so far."""
    delay = 0.0
    narration = ""
    answer = None
    for step in _steps_left(steps(prompt), calls_done=len(results)):
        match step:
            case SayStep(ending="complete"):
                answer = step
            case SayStep(ending="broken") if is_retry:
                pass
            case SayStep(ending="token_limit") if is_continuation:
                answer = replace(step, text=ENDLESS_CONTINUATION)
            case SayStep() | FailStep():
                return delay, step
            case CallStep():
                arguments = _numbered(step.arguments, len(results) + 1) if step.is_endless else step.arguments
                return delay, CallStep(_agents_name_for(step.tool, tools), arguments, narration)
            case NarrateStep():
                narration = step.text
            case PauseStep():
                delay += step.seconds
    return delay, answer or SayStep("\n".join(results) or "ok")


def _steps_left(script: list[ScriptStep], calls_done: int) -> list[ScriptStep]:
    """The script without its finished calls and what led up to them. An answer may stand anywhere, so it stays."""
    left: list[ScriptStep] = []
    for step in script:
        if isinstance(step, CallStep) and not step.is_endless and calls_done > 0:
            calls_done -= 1
            left = [each for each in left if isinstance(each, SayStep) and each.ending == "complete"]
        else:
            left.append(step)
    return left


def _numbered(arguments: dict[str, Any], number: int) -> dict[str, Any]:
    """Some agents end a turn whose calls are all alike, so an endless call can differ each time."""
    texts = {name: value for name, value in arguments.items() if isinstance(value, str)}
    return arguments | {name: text.replace("{n}", str(number)) for name, text in texts.items()}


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
