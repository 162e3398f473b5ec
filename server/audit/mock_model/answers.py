"""Writes the scripted model's answer or tool call in each dialect, whole and as a stream of events."""

import json
import secrets
from collections.abc import Callable
from typing import Any

from locum.server.audit.mock_model.api_formats import Dialect, Request, offered_tools
from locum.server.audit.mock_model.script import Call, Say

TOKENS_IN, TOKENS_OUT = 11, 7
_TOKENS = TOKENS_IN + TOKENS_OUT
_CHUNK = 8192

Json = dict[str, Any]
Answer = tuple[Json, list[Json]]


def write_answer(request: Request, move: Say | Call) -> Answer:
    """The whole response, and the events that stream the same."""
    return _WRITERS[request.dialect](request, move)


def _id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(8)}"


def _chunks(text: str) -> list[str]:
    return [text[start : start + _CHUNK] for start in range(0, len(text) or 1, _CHUNK)]


def _messages(request: Request, move: Say | Call) -> Answer:
    block: Json
    if isinstance(move, Say):
        block = {"type": "text", "text": move.text}
        opening = block | {"text": ""}
        deltas = [{"type": "text_delta", "text": chunk} for chunk in _chunks(move.text)]
    else:
        block = {"type": "tool_use", "id": _id("toolu"), "name": move.tool, "input": move.arguments}
        opening = block | {"input": {}}
        deltas = [{"type": "input_json_delta", "partial_json": json.dumps(move.arguments)}]
    stop = {"stop_reason": "end_turn" if isinstance(move, Say) else "tool_use", "stop_sequence": None}
    usage = {"input_tokens": TOKENS_IN, "output_tokens": TOKENS_OUT}
    head: Json = {"id": _id("msg"), "type": "message", "role": "assistant", "model": request.model}
    return head | stop | {"content": [block], "usage": usage}, [
        {"type": "message_start", "message": head | {"content": [], "usage": usage | {"output_tokens": 0}}},
        {"type": "content_block_start", "index": 0, "content_block": opening},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": usage},
        {"type": "message_stop"},
    ]


def _chat(request: Request, move: Say | Call) -> Answer:
    message: Json = {"role": "assistant"}
    if isinstance(move, Say):
        message["content"] = move.text
        deltas, finish = [message | {"content": chunk} for chunk in _chunks(move.text)], "stop"
    else:
        function = {"name": move.tool, "arguments": json.dumps(move.arguments)}
        calls = [{"index": 0, "id": _id("call"), "type": "function", "function": function}]
        message |= {"content": None, "tool_calls": calls}
        deltas, finish = [message], "tool_calls"
    usage = {"prompt_tokens": TOKENS_IN, "completion_tokens": TOKENS_OUT, "total_tokens": _TOKENS}
    head: Json = {"id": _id("chatcmpl"), "object": "chat.completion.chunk", "created": 0, "model": request.model}
    choice = {"index": 0, "message": message, "finish_reason": finish}
    return head | {"object": "chat.completion", "choices": [choice], "usage": usage}, [
        *(head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas),
        head | {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}], "usage": usage},
    ]


def _responses(request: Request, move: Say | Call) -> Answer:
    item: Json = {"id": _id("item"), "status": "completed"}
    if isinstance(move, Say):
        part = {"type": "output_text", "text": move.text, "annotations": []}
        item |= {"type": "message", "role": "assistant", "content": [part]}
        opening: Json = item | {"content": []}
        at: Json = {"item_id": item["id"], "output_index": 0, "content_index": 0}
        deltas = [at | {"type": "response.content_part.added", "part": part | {"text": ""}}]
        deltas += [at | {"type": "response.output_text.delta", "delta": chunk} for chunk in _chunks(move.text)]
    else:
        item |= {"call_id": _id("call")} | _responses_call(request, move)
        opening, deltas = item, []
    usage = {"input_tokens": TOKENS_IN, "output_tokens": TOKENS_OUT, "total_tokens": _TOKENS}
    head: Json = {"id": _id("resp"), "object": "response", "created_at": 0, "model": request.model}
    whole = head | {"status": "completed", "output": [item], "usage": usage}
    return whole, [
        {"type": "response.created", "response": head | {"status": "in_progress", "output": []}},
        {"type": "response.output_item.added", "output_index": 0, "item": opening},
        *deltas,
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": whole},
    ]


def _responses_call(request: Request, move: Call) -> Json:
    tools = offered_tools(request.body)
    tool = tools.get(move.tool, {})
    namespaces = (each["namespace"] for each in (tool, *tools.values()) if "namespace" in each)
    # An agent may defer a server's tools, which can then be called although their namespace is not listed.
    deferred = move.tool.rpartition("__")[0] if not tool and move.tool.startswith("mcp__") else None
    namespace = next((name for name in namespaces if move.tool.startswith(f"{name}__")), deferred)
    name = {"namespace": namespace, "name": move.tool[len(namespace) + 2 :]} if namespace else {"name": move.tool}
    if move.arguments.keys() == {"input"} and tool.get("type", "custom") == "custom":
        return name | {"type": "custom_tool_call", "input": move.arguments["input"]}
    return name | {"type": "function_call", "arguments": json.dumps(move.arguments)}


def _contents(request: Request, move: Say | Call) -> Answer:
    def candidate(part: Json, last: bool) -> Json:
        body = {"index": 0, "content": {"role": "model", "parts": [part]}}
        if not last:
            return {"candidates": [body]}
        usage = {"promptTokenCount": TOKENS_IN, "candidatesTokenCount": TOKENS_OUT, "totalTokenCount": _TOKENS}
        return {"candidates": [body | {"finishReason": "STOP"}], "usageMetadata": usage, "modelVersion": request.model}

    if isinstance(move, Call):
        whole = candidate({"functionCall": {"name": move.tool, "args": move.arguments}}, True)
        return whole, [whole]
    chunks = _chunks(move.text)
    events = [candidate({"text": chunk}, number == len(chunks)) for number, chunk in enumerate(chunks, 1)]
    return candidate({"text": move.text}, True), events


_WRITERS: dict[Dialect, Callable[[Request, Say | Call], Answer]] = {
    "messages": _messages,
    "chat": _chat,
    "responses": _responses,
    "contents": _contents,
}
