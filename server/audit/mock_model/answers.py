"""Writes the scripted model's text or tool call in each API format, both whole and as a stream of events."""

import json
import secrets
from dataclasses import dataclass
from typing import Any

from locum.server.audit.mock_model.api_formats import Request, offered_tools
from locum.server.audit.mock_model.script import CallStep, SayStep

TOKENS_IN = 11
TOKENS_OUT = 7
_TOTAL_TOKENS = TOKENS_IN + TOKENS_OUT
_CHUNK_CHARACTERS = 8192

ApiObject = dict[str, Any]


@dataclass(frozen=True)
class ModelResponse:
    """One response in both of its forms: a single body, and the events that stream the same content."""

    body: ApiObject
    events: list[ApiObject]


def write_response(request: Request, step: SayStep | CallStep) -> ModelResponse:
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


def _in_messages_format(request: Request, step: SayStep | CallStep) -> ModelResponse:
    block: ApiObject
    if isinstance(step, SayStep):
        block = {"type": "text", "text": step.text}
        empty_block = block | {"text": ""}
        deltas = [{"type": "text_delta", "text": chunk} for chunk in _chunks(step.text)]
        stop_reason = "end_turn"
    else:
        block = {"type": "tool_use", "id": _new_id("toolu"), "name": step.tool, "input": step.arguments}
        empty_block = block | {"input": {}}
        deltas = [{"type": "input_json_delta", "partial_json": json.dumps(step.arguments)}]
        stop_reason = "tool_use"
    stop = {"stop_reason": stop_reason, "stop_sequence": None}
    usage = {"input_tokens": TOKENS_IN, "output_tokens": TOKENS_OUT}
    common: ApiObject = {"id": _new_id("msg"), "type": "message", "role": "assistant", "model": request.model}
    return ModelResponse(
        body=common | stop | {"content": [block], "usage": usage},
        events=[
            {"type": "message_start", "message": common | {"content": [], "usage": usage | {"output_tokens": 0}}},
            {"type": "content_block_start", "index": 0, "content_block": empty_block},
            *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": stop, "usage": usage},
            {"type": "message_stop"},
        ],
    )


def _in_chat_format(request: Request, step: SayStep | CallStep) -> ModelResponse:
    message: ApiObject
    if isinstance(step, SayStep):
        message = {"role": "assistant", "content": step.text}
        deltas = [message | {"content": chunk} for chunk in _chunks(step.text)]
        finish_reason = "stop"
    else:
        function = {"name": step.tool, "arguments": json.dumps(step.arguments)}
        tool_call = {"index": 0, "id": _new_id("call"), "type": "function", "function": function}
        message = {"role": "assistant", "content": None, "tool_calls": [tool_call]}
        deltas = [message]
        finish_reason = "tool_calls"
    usage = {"prompt_tokens": TOKENS_IN, "completion_tokens": TOKENS_OUT, "total_tokens": _TOTAL_TOKENS}
    common: ApiObject = {
        "id": _new_id("chatcmpl"),
        "object": "chat.completion.chunk",
        "created": 0,
        "model": request.model,
    }
    choice = {"index": 0, "message": message, "finish_reason": finish_reason}
    return ModelResponse(
        body=common | {"object": "chat.completion", "choices": [choice], "usage": usage},
        events=[
            *(common | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas),
            common | {"choices": [{"index": 0, "delta": {}, "finish_reason": finish_reason}], "usage": usage},
        ],
    )


def _in_responses_format(request: Request, step: SayStep | CallStep) -> ModelResponse:
    item: ApiObject = {"id": _new_id("item"), "status": "completed"}
    deltas: list[ApiObject] = []
    if isinstance(step, SayStep):
        part = {"type": "output_text", "text": step.text, "annotations": []}
        item |= {"type": "message", "role": "assistant", "content": [part]}
        first_item: ApiObject = item | {"content": []}
        position: ApiObject = {"item_id": item["id"], "output_index": 0, "content_index": 0}
        deltas.append(position | {"type": "response.content_part.added", "part": part | {"text": ""}})
        deltas += [position | {"type": "response.output_text.delta", "delta": chunk} for chunk in _chunks(step.text)]
    else:
        item |= _responses_call(request, step)
        first_item = item
    usage = {"input_tokens": TOKENS_IN, "output_tokens": TOKENS_OUT, "total_tokens": _TOTAL_TOKENS}
    common: ApiObject = {"id": _new_id("resp"), "object": "response", "created_at": 0, "model": request.model}
    body = common | {"status": "completed", "output": [item], "usage": usage}
    return ModelResponse(
        body=body,
        events=[
            {"type": "response.created", "response": common | {"status": "in_progress", "output": []}},
            {"type": "response.output_item.added", "output_index": 0, "item": first_item},
            *deltas,
            {"type": "response.output_item.done", "output_index": 0, "item": item},
            {"type": "response.completed", "response": body},
        ],
    )


def _responses_call(request: Request, step: CallStep) -> ApiObject:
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


def _in_contents_format(request: Request, step: SayStep | CallStep) -> ModelResponse:
    if isinstance(step, CallStep):
        body = _last_contents_event(request, {"functionCall": {"name": step.tool, "args": step.arguments}})
        return ModelResponse(body=body, events=[body])
    *chunks, last_chunk = _chunks(step.text)
    return ModelResponse(
        body=_last_contents_event(request, {"text": step.text}),
        events=[
            *({"candidates": [_candidate({"text": chunk})]} for chunk in chunks),
            _last_contents_event(request, {"text": last_chunk}),
        ],
    )


def _candidate(part: ApiObject) -> ApiObject:
    return {"index": 0, "content": {"role": "model", "parts": [part]}}


def _last_contents_event(request: Request, part: ApiObject) -> ApiObject:
    usage = {"promptTokenCount": TOKENS_IN, "candidatesTokenCount": TOKENS_OUT, "totalTokenCount": _TOTAL_TOKENS}
    candidate = _candidate(part) | {"finishReason": "STOP"}
    return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": request.model}
