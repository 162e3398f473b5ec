"""Writes the scripted model's text or tool call in each API format, both whole and as a stream of events."""

import json
import secrets
from dataclasses import dataclass
from typing import Any

from locum.server.audit.mock_model.api_formats import ModelRequest, offered_tools
from locum.server.audit.mock_model.script import CallStep, Ending, SayStep

TOKENS_IN = 11
TOKENS_OUT = 7
_TOTAL_TOKENS = TOKENS_IN + TOKENS_OUT
_CHUNK_CHARACTERS = 8192

ApiObject = dict[str, Any]

_MESSAGES_ENDINGS: dict[Ending, str] = {"token_limit": "max_tokens", "content_filter": "refusal"}
_CHAT_ENDINGS: dict[Ending, str] = {"token_limit": "length", "content_filter": "content_filter"}
_RESPONSES_ENDINGS: dict[Ending, str] = {"token_limit": "max_output_tokens", "content_filter": "content_filter"}
_CONTENTS_ENDINGS: dict[Ending, str] = {"token_limit": "MAX_TOKENS", "content_filter": "SAFETY"}


@dataclass(frozen=True)
class ModelResponse:
    """One response in both of its forms: a single body, and the events that stream the same content."""

    body: ApiObject
    events: list[ApiObject]
    closing_events: list[ApiObject]
    """What follows the last piece of content. A stream that breaks lacks these."""


def write_response(request: ModelRequest, step: SayStep | CallStep) -> ModelResponse:
    match request.api_format:
        case "messages":
            return _in_messages_format(request, step)
        case "chat":
            return _in_chat_format(request, step)
        case "responses":
            return _in_responses_format(request, step)
        case "contents":
            return _in_contents_format(request, step)


def _new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(8)}"


def _chunks(text: str) -> list[str]:
    """The pieces in which a text is streamed. An empty text has one."""
    chunks = [text[start : start + _CHUNK_CHARACTERS] for start in range(0, len(text), _CHUNK_CHARACTERS)]
    return chunks or [""]


def _text_of(step: SayStep | CallStep) -> list[str]:
    """The text of a response, as a list that is empty for a call with no narration."""
    if isinstance(step, SayStep):
        return [step.text]
    return [step.narration] if step.narration else []


def _in_messages_format(request: ModelRequest, step: SayStep | CallStep) -> ModelResponse:
    blocks: list[ApiObject] = [{"type": "text", "text": text} for text in _text_of(step)]
    if isinstance(step, SayStep):
        stop_reason = _MESSAGES_ENDINGS.get(step.ending, "end_turn")
    else:
        blocks.append({"type": "tool_use", "id": _new_id("toolu"), "name": step.tool, "input": step.arguments})
        stop_reason = "tool_use"
    stop = {"stop_reason": stop_reason, "stop_sequence": None}
    usage = {"input_tokens": TOKENS_IN, "output_tokens": TOKENS_OUT}
    common: ApiObject = {"id": _new_id("msg"), "type": "message", "role": "assistant", "model": request.model}
    start = {"type": "message_start", "message": common | {"content": [], "usage": usage | {"output_tokens": 0}}}
    *events, block_stop = [event for index, block in enumerate(blocks) for event in _block_events(index, block)]
    return ModelResponse(
        body=common | stop | {"content": blocks, "usage": usage},
        events=[start, *events],
        closing_events=[block_stop, {"type": "message_delta", "delta": stop, "usage": usage}, {"type": "message_stop"}],
    )


def _block_events(index: int, block: ApiObject) -> list[ApiObject]:
    if block["type"] == "text":
        empty_block = block | {"text": ""}
        deltas = [{"type": "text_delta", "text": chunk} for chunk in _chunks(block["text"])]
    else:
        empty_block = block | {"input": {}}
        deltas = [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
    return [
        {"type": "content_block_start", "index": index, "content_block": empty_block},
        *({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": index},
    ]


def _in_chat_format(request: ModelRequest, step: SayStep | CallStep) -> ModelResponse:
    message: ApiObject = {"role": "assistant", "content": None}
    deltas = []
    for text in _text_of(step):
        message["content"] = text
        deltas = [message | {"content": chunk} for chunk in _chunks(text)]
    if isinstance(step, SayStep):
        finish_reason = _CHAT_ENDINGS.get(step.ending, "stop")
    else:
        function = {"name": step.tool, "arguments": json.dumps(step.arguments)}
        message["tool_calls"] = [{"index": 0, "id": _new_id("call"), "type": "function", "function": function}]
        deltas.append(message | {"content": None})
        finish_reason = "tool_calls"
    usage = {"prompt_tokens": TOKENS_IN, "completion_tokens": TOKENS_OUT, "total_tokens": _TOTAL_TOKENS}
    common: ApiObject = {
        "id": _new_id("chatcmpl"),
        "object": "chat.completion.chunk",
        "created": 0,
        "model": request.model,
    }
    choice = {"index": 0, "message": message, "finish_reason": finish_reason}
    last_choice = {"index": 0, "delta": {}, "finish_reason": finish_reason}
    return ModelResponse(
        body=common | {"object": "chat.completion", "choices": [choice], "usage": usage},
        events=[common | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas],
        closing_events=[common | {"choices": [last_choice], "usage": usage}],
    )


def _in_responses_format(request: ModelRequest, step: SayStep | CallStep) -> ModelResponse:
    contents = [_responses_message(text) for text in _text_of(step)]
    if isinstance(step, CallStep):
        contents.append(_responses_call(request, step))
    items = [content | {"id": _new_id("item"), "status": "completed"} for content in contents]
    usage = {"input_tokens": TOKENS_IN, "output_tokens": TOKENS_OUT, "total_tokens": _TOTAL_TOKENS}
    common: ApiObject = {"id": _new_id("resp"), "object": "response", "created_at": 0, "model": request.model}
    body = common | {"status": "completed", "output": items, "usage": usage}
    if isinstance(step, SayStep) and step.ending in _RESPONSES_ENDINGS:
        body |= {"status": "incomplete", "incomplete_details": {"reason": _RESPONSES_ENDINGS[step.ending]}}
    *events, item_done = [event for index, item in enumerate(items) for event in _item_events(index, item)]
    return ModelResponse(
        body=body,
        events=[{"type": "response.created", "response": common | {"status": "in_progress", "output": []}}, *events],
        closing_events=[item_done, {"type": f"response.{body['status']}", "response": body}],
    )


def _item_events(index: int, item: ApiObject) -> list[ApiObject]:
    first_item = item
    deltas: list[ApiObject] = []
    if item["type"] == "message":
        [part] = item["content"]
        first_item = item | {"content": []}
        position: ApiObject = {"item_id": item["id"], "output_index": index, "content_index": 0}
        deltas.append(position | {"type": "response.content_part.added", "part": part | {"text": ""}})
        deltas += [position | {"type": "response.output_text.delta", "delta": chunk} for chunk in _chunks(part["text"])]
    return [
        {"type": "response.output_item.added", "output_index": index, "item": first_item},
        *deltas,
        {"type": "response.output_item.done", "output_index": index, "item": item},
    ]


def _responses_message(text: str) -> ApiObject:
    part = {"type": "output_text", "text": text, "annotations": []}
    return {"type": "message", "role": "assistant", "content": [part]}


def _responses_call(request: ModelRequest, step: CallStep) -> ApiObject:
    tools = offered_tools(request.body)
    call = {"call_id": _new_id("call"), "name": step.tool}
    if namespace := _namespace_of(step.tool, tools):
        call["namespace"] = namespace
        call["name"] = step.tool.removeprefix(f"{namespace}__")
    tool_type = tools.get(step.tool, {}).get("type", "custom")
    if tool_type == "custom" and step.arguments.keys() == {"input"}:
        return call | {"type": "custom_tool_call", "input": step.arguments["input"]}
    return call | {"type": "function_call", "arguments": json.dumps(step.arguments)}


def _namespace_of(name: str, tools: dict[str, ApiObject]) -> str | None:
    for tool in (tools.get(name, {}), *tools.values()):
        if "namespace" in tool and name.startswith(f"{tool['namespace']}__"):
            return str(tool["namespace"])
    # An agent may defer a server's tools, which can then be called although their namespace is not listed.
    if name not in tools and name.startswith("mcp__"):
        return name.rpartition("__")[0]
    return None


def _in_contents_format(request: ModelRequest, step: SayStep | CallStep) -> ModelResponse:
    parts: list[ApiObject] = [{"text": text} for text in _text_of(step)]
    pieces: list[ApiObject] = [{"text": chunk} for text in _text_of(step) for chunk in _chunks(text)]
    if isinstance(step, SayStep):
        finish_reason = _CONTENTS_ENDINGS.get(step.ending, "STOP")
        if step.ending == "broken":
            pieces.append({"text": ""})  # The last piece carries the finish reason, and is never sent.
    else:
        finish_reason = "STOP"
        parts.append({"functionCall": {"name": step.tool, "args": step.arguments}})
        pieces.append(parts[-1])
    return ModelResponse(
        body=_last_contents_event(request, parts, finish_reason),
        events=[{"candidates": [_candidate([piece])]} for piece in pieces[:-1]],
        closing_events=[_last_contents_event(request, pieces[-1:], finish_reason)],
    )


def _candidate(parts: list[ApiObject]) -> ApiObject:
    return {"index": 0, "content": {"role": "model", "parts": parts}}


def _last_contents_event(request: ModelRequest, parts: list[ApiObject], finish_reason: str) -> ApiObject:
    usage = {"promptTokenCount": TOKENS_IN, "candidatesTokenCount": TOKENS_OUT, "totalTokenCount": _TOTAL_TOKENS}
    candidate = _candidate(parts) | {"finishReason": finish_reason}
    return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": request.model}
