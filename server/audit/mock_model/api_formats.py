"""Reads a request in any of the four model APIs that agents speak into one plain record."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from locum.bridge.system.jsondata import dig
from locum.server.audit.mock_model.script import steps

Dialect = Literal["messages", "chat", "responses", "contents"]

# Agents add context as user text of their own, wrapped in a tag.
_ADDED = re.compile(r"\s*(<[\w-]+[^>]*>.*</[\w-]+>\s*)?", re.DOTALL)


@dataclass(frozen=True)
class Request:
    """One request for a generation, as the model received it."""

    dialect: Dialect
    body: dict[str, Any] = field(repr=False)
    text: str = field(repr=False)
    size: int
    key: str
    model: str
    effort: str | None
    tools: list[str]
    system: str = field(repr=False)
    prompt: str
    results: list[str]


def read_request(dialect: Dialect, body: dict[str, Any], headers: Mapping[str, str], model: str = "") -> Request:
    """The record of a request. `model` is for the dialect that names it in the URL."""
    text = json.dumps(body, ensure_ascii=False, separators=(",", ":"))
    messages = body.get("messages") or body.get("input") or body.get("contents") or []
    if isinstance(messages, str):
        messages = [{"role": "user", "content": messages}]
    system = [body.get("system"), body.get("instructions"), first_at(body, "systemInstruction.parts")]
    system += [message.get("content") for message in messages if message.get("role") in ("system", "developer")]
    bearer = headers.get("authorization", "").removeprefix("Bearer ")
    prompt, results = _last_turn(messages)
    return Request(
        dialect=dialect,
        body=body,
        text=text,
        size=len(text.encode(errors="replace")),
        key=headers.get("x-api-key") or headers.get("x-goog-api-key") or bearer,
        model=model or body.get("model", ""),
        effort=first_at(
            body,
            "output_config.effort",
            "reasoning_effort",
            "reasoning.effort",
            "generationConfig.thinkingConfig.thinkingLevel",
        ),
        tools=list(offered_tools(body)),
        system="\n".join(_texts(system)),
        prompt=prompt,
        results=results,
    )


def first_at(document: Any, *paths: str) -> Any:
    """The value at the first of the dotted paths that has one."""
    values = (dig(document, *path.split(".")) for path in paths)
    return next((value for value in values if value is not None), None)


def offered_tools(body: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Each tool's definition by its full name. One inside a namespace gains a `namespace` key."""
    items = [item for item in body.get("input") or [] if isinstance(item, dict)]
    tools: dict[str, dict[str, Any]] = {}
    for entry in (entry for holder in (body, *items) for entry in holder.get("tools") or []):
        if entry.get("type") == "namespace":
            tools |= {f"{entry['name']}__{t['name']}": t | {"namespace": entry["name"]} for t in entry["tools"]}
        else:
            for tool in entry.get("functionDeclarations", [entry]):
                tools[first_at(tool, "name", "function.name", "custom.name", "type") or next(iter(tool), "")] = tool
    return tools


def _last_turn(messages: list[dict[str, Any]]) -> tuple[str, list[str]]:
    """The last message that the user wrote, and the tool results since."""
    prompt: list[str] = []
    results: list[str] = []
    for message in messages:
        content = first_at(message, "content", "parts")
        answers = list(_results(message, content))
        results += answers
        texts = list(_texts(content)) if message.get("role") == "user" else []
        scripted = [index for index, text in enumerate(texts) if steps(text)]
        if scripted or not (answers or all(map(_ADDED.fullmatch, texts))):
            # A prompt that got no answer may be joined to the next one, as an earlier block.
            prompt, results = texts[scripted[-2] + 1 :] if len(scripted) > 1 else texts, []
    return "\n".join(prompt), results


def _results(message: dict[str, Any], content: Any) -> Iterator[str]:
    if message.get("role") == "tool":
        yield "\n".join(_texts(content))
    elif message.get("type", "").endswith("_output"):
        yield "\n".join(_texts(message.get("output")))
    elif isinstance(content, list):
        for block in content:
            if block.get("type") == "tool_result":
                yield "\n".join(_texts(block.get("content")))
            elif (response := first_at(block, "functionResponse.response")) is not None:
                output = first_at(response, "output", "error")
                yield output if isinstance(output, str) else json.dumps(response, ensure_ascii=False)


def _texts(content: Any) -> Iterator[str]:
    if isinstance(content, str):
        yield content
    elif isinstance(content, list):
        for block in content:
            yield from _texts(block)
    elif isinstance(content, dict):
        yield from _texts(content.get("text"))
