"""Reads a request in any of the four model APIs that agents speak into one plain record."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from locum.bridge.system.jsondata import dig
from locum.server.audit.mock_model.script import ENDLESS_CONTINUATION, SayStep, steps

ApiFormat = Literal["messages", "chat", "responses", "contents"]

# Agents add context as user text of their own, wrapped in a tag.
_AGENT_CONTEXT = re.compile(r"\s*(<[\w-]+[^>]*>.*</[\w-]+>\s*)?", re.DOTALL)
_EFFORT_PATHS = (
    "output_config.effort",
    "reasoning_effort",
    "reasoning.effort",
    "generationConfig.thinkingConfig.thinkingLevel",
)


@dataclass(frozen=True)
class ModelRequest:
    """One request for a generation, as the model received it."""

    api_format: ApiFormat
    """The API format that the request came in."""
    body: dict[str, Any] = field(repr=False)
    text: str = field(repr=False)
    """The body as compact JSON."""
    size: int
    """The size of `text` in bytes."""
    key: str
    """The API key that was sent."""
    model: str
    effort: str | None
    tools: list[str]
    """The full names of the tools that were offered."""
    system: str = field(repr=False)
    prompt: str
    """The last message that the user wrote."""
    results: list[str]
    """The tool results since that message."""
    is_continuation: bool = False
    """The agent asks for the rest of an answer that the script cut short."""


@dataclass
class _Turn:
    """What has happened since the user last wrote."""

    prompt: str = ""
    results: list[str] = field(default_factory=list)
    is_continuation: bool = False


def read_request(
    api_format: ApiFormat, body: dict[str, Any], headers: Mapping[str, str], *, model: str = ""
) -> ModelRequest:
    """The record of a request. `model` is for the format that names the model in the URL."""
    text = json.dumps(body, ensure_ascii=False, separators=(",", ":"))
    messages = _messages(body)
    turn = _last_turn(messages)
    return ModelRequest(
        api_format=api_format,
        body=body,
        text=text,
        size=len(text.encode(errors="replace")),
        key=_api_key(headers),
        model=model or body.get("model", ""),
        effort=first_at(body, *_EFFORT_PATHS),
        tools=list(offered_tools(body)),
        system=_system_prompt(body, messages),
        prompt=turn.prompt,
        results=turn.results,
        is_continuation=turn.is_continuation,
    )


def first_at(document: Any, *paths: str) -> Any:
    """The value at the first of the dotted paths that has one."""
    values = (dig(document, *path.split(".")) for path in paths)
    return next((value for value in values if value is not None), None)


def offered_tools(body: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Each tool's definition by its full name. One inside a namespace gains a `namespace` key."""
    tools: dict[str, dict[str, Any]] = {}
    for entry in _tool_entries(body):
        if entry.get("type") == "namespace":
            namespace = entry["name"]
            for tool in entry["tools"]:
                tools[f"{namespace}__{tool['name']}"] = tool | {"namespace": namespace}
        else:
            for tool in entry.get("functionDeclarations", [entry]):
                tools[_tool_name(tool)] = tool
    return tools


def _tool_entries(body: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The entries of every `tools` list. An item of the input can carry such a list too."""
    yield from body.get("tools") or []
    for item in body.get("input") or []:
        if isinstance(item, dict):
            yield from item.get("tools") or []


def _tool_name(tool: dict[str, Any]) -> str:
    """A provider's built-in tool has no name, and goes by its type or by its first key."""
    first_key = next(iter(tool), "")
    return first_at(tool, "name", "function.name", "custom.name", "type") or first_key


def _api_key(headers: Mapping[str, str]) -> str:
    bearer = headers.get("authorization", "").removeprefix("Bearer ")
    return headers.get("x-api-key") or headers.get("x-goog-api-key") or bearer


def _messages(body: dict[str, Any]) -> list[dict[str, Any]]:
    messages = body.get("messages") or body.get("input") or body.get("contents") or []
    if isinstance(messages, str):
        return [{"role": "user", "content": messages}]
    return messages


def _system_prompt(body: dict[str, Any], messages: list[dict[str, Any]]) -> str:
    parts = [body.get("system"), body.get("instructions"), first_at(body, "systemInstruction.parts")]
    parts += [message.get("content") for message in messages if message.get("role") in ("system", "developer")]
    return _joined_text(parts)


def _last_turn(messages: list[dict[str, Any]]) -> _Turn:
    turn = _Turn()
    said = ""
    for message in messages:
        content = first_at(message, "content", "parts")
        if message.get("role") in ("assistant", "model"):
            said = _joined_text(content)
        new_results = list(_tool_results(message, content))
        texts = list(_texts(content)) if message.get("role") == "user" else []
        if texts and not any(map(steps, texts)) and _was_cut_short(said, turn.prompt):
            turn.is_continuation = True
        elif _starts_turn(texts, new_results):
            turn = _Turn("\n".join(_without_earlier_prompts(texts)))
            said = ""
        else:
            turn.results += new_results
    return turn


def _was_cut_short(said: str, prompt: str) -> bool:
    """Whether the model's last words were left unfinished by the script in `prompt`."""
    endings = [step.text for step in steps(prompt) if isinstance(step, SayStep) and step.ending != "complete"]
    return bool(endings) and any(said.strip().endswith(each.strip()) for each in (*endings, ENDLESS_CONTINUATION))


def _starts_turn(texts: list[str], results: list[str]) -> bool:
    """Whether a message is the user's, as opposed to tool results or context that the agent added."""
    if any(steps(text) for text in texts):
        return True
    if results:
        return False
    return not all(_AGENT_CONTEXT.fullmatch(text) for text in texts)


def _without_earlier_prompts(texts: list[str]) -> list[str]:
    """An agent may join a prompt that got no answer to the next one, as an earlier block."""
    scripted = [index for index, text in enumerate(texts) if steps(text)]
    if len(scripted) < 2:
        return texts
    return texts[scripted[-2] + 1 :]


def _tool_results(message: dict[str, Any], content: Any) -> Iterator[str]:
    if message.get("role") == "tool":
        yield _joined_text(content)
    elif message.get("type", "").endswith("_output"):
        yield _joined_text(message.get("output"))
    elif isinstance(content, list):
        for block in content:
            response = first_at(block, "functionResponse.response")
            if block.get("type") == "tool_result":
                yield _joined_text(block.get("content"))
            elif response is not None:
                output = first_at(response, "output", "error")
                yield output if isinstance(output, str) else json.dumps(response, ensure_ascii=False)


def _joined_text(content: Any) -> str:
    return "\n".join(_texts(content))


def _texts(content: Any) -> Iterator[str]:
    if isinstance(content, str):
        yield content
    elif isinstance(content, list):
        for block in content:
            yield from _texts(block)
    elif isinstance(content, dict):
        yield from _texts(content.get("text"))
