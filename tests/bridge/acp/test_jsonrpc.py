"""Reading messages from an agent that does not keep its output tidy."""

import json

import anyio
import pytest
from harness import steps
from hypothesis import given
from hypothesis import strategies as st
from strategies import documents

from locum.bridge.acp.jsonrpc import messages

pytestmark = pytest.mark.anyio
STRANGE_UPDATES = [
    {"sessionUpdate": "new_kind"},
    {"sessionUpdate": "agent_message_chunk", "content": [1]},
    {"sessionUpdate": "tool_call_update", "toolCallId": [], "rawOutput": "é" * 5000, "status": {}},
    {"cost": 1},
    "text",
]
UNTIDY = {
    "other lines": ["raw", 'a banner\n\xff\xfe\n[1]\nnull\n{"id": 99, "result": 1}\n{"id": {}}\n{"method": 5}\n\r\n'],
    "deep nesting": ["raw", "[" * 200_000 + "\n"],
    "text before a message": ["raw", "no newline, then a message: "],
    "much on standard error": ["complain", "x", 2_000_000],
}


@given(
    st.lists(documents.map(lambda value: {"params": value}), max_size=5),
    st.sampled_from([b"\n", b"\r\n", b"\nnoise \xff\n", b"\n\n"]),
    st.integers(1, 40),
)
async def test_messages_survive_any_split_and_any_noise_between_them(sent, between, size):
    wire = between.join(json.dumps(message, ensure_ascii=False).encode() for message in sent)
    writer, reader = anyio.create_memory_object_stream(len(wire) + 1)
    with writer:
        for start in range(0, len(wire), size):
            writer.send_nowait(wire[start : start + size])
    with reader:
        assert [message async for message in messages(reader)] == sent


@pytest.mark.parametrize("step", UNTIDY.values(), ids=UNTIDY)
async def test_untidy_output_does_no_harm(shared, step):
    assert (await shared.ask(steps(step, ["say", "whole"]))).answer == "whole"


@pytest.mark.parametrize("update", STRANGE_UPDATES)
async def test_a_strange_update_does_no_harm(shared, update):
    assert (await shared.ask(steps(["say", "who"], ["update", update], ["say", "le"]))).answer == "whole"


async def test_a_character_split_between_chunks_is_joined_and_a_lone_half_is_replaced(shared):
    result = await shared.ask(steps(["say", "\ud83d"], ["say", "\ude00 and a lone \ud83d"]))
    assert result.answer == "😀 and a lone \ufffd"


async def test_a_request_that_we_do_not_serve_is_answered_with_an_error(shared_user, shared):
    result = await shared.ask(steps(["request", "fs/read_text_file", {"path": str(shared_user.config)}]))
    assert result.answer == '{"code": -32601, "message": "Method not found"}'


async def test_a_line_past_the_limit_fails_by_name_and_the_conversation_goes_on(shared):
    result = await shared.ask(steps(["raw", "x" * 1024, 66_000]))
    assert result.error == "limit"
    assert "64 MiB" in result.head
    assert (await shared.follow(result, "again")).status == "done"
