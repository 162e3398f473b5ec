"""The scripted model, spoken to over HTTP as agents speak to it."""

import json

import anyio
import httpx2
import pytest

from locum.server.audit.mock_model.model import MODELS, scripted_model
from locum.server.audit.mock_model.script import call, fail, pause, say

pytestmark = pytest.mark.anyio

CHAT = "/v1/chat/completions"
READ_TWICE = f"Task:\n{call('locum:read_file', path='a')}\n{call('locum:read_file', path='b')}"


def user_message(text):
    return {"role": "user", "content": text}


# The path, the header with the key, a request that has one tool result, and where the next call's name is.
API_FORMATS = {
    "messages": (
        "/v1/messages",
        {"x-api-key": "k"},
        {
            "model": "m",
            "output_config": {"effort": "high"},
            "tools": [{"name": "locum__read_file"}],
            "messages": [
                user_message(READ_TWICE),
                user_message([{"type": "tool_result", "content": [{"text": "first"}]}]),
            ],
        },
        lambda answer: answer["content"][0]["name"],
    ),
    "chat": (
        CHAT,
        {"authorization": "Bearer k"},
        {
            "model": "m",
            "reasoning_effort": "high",
            "tools": [{"type": "function", "function": {"name": "locum__read_file"}}],
            "messages": [
                user_message(READ_TWICE),
                {"role": "tool", "content": "first"},
                user_message("<note>added</note>"),
            ],
        },
        lambda answer: answer["choices"][0]["message"]["tool_calls"][0]["function"]["name"],
    ),
    "responses": (
        "/v1/responses",
        {"authorization": "Bearer k"},
        {
            "model": "m",
            "reasoning": {"effort": "high"},
            "tools": [{"type": "namespace", "name": "locum", "tools": [{"type": "function", "name": "read_file"}]}],
            "input": [user_message([{"text": READ_TWICE}]), {"type": "function_call_output", "output": "first"}],
        },
        lambda answer: "{namespace}__{name}".format(**answer["output"][0]),
    ),
    "contents": (
        "/v1beta/models/m:generateContent",
        {"x-goog-api-key": "k"},
        {
            "generationConfig": {"thinkingConfig": {"thinkingLevel": "high"}},
            "tools": [{"functionDeclarations": [{"name": "locum__read_file"}]}],
            "contents": [
                {"role": "user", "parts": [{"text": READ_TWICE}]},
                {"role": "user", "parts": [{"functionResponse": {"response": {"output": "first"}}}]},
            ],
        },
        lambda answer: answer["candidates"][0]["content"]["parts"][0]["functionCall"]["name"],
    ),
}


async def post(model, path, body, headers=None):
    async with httpx2.AsyncClient(trust_env=False, timeout=None) as client:
        return await client.post(model.url + path, json=body, headers=headers)


@pytest.mark.parametrize("api_format", API_FORMATS)
async def test_each_api_format_gets_the_next_call(api_format):
    path, headers, body, called_tool = API_FORMATS[api_format]
    async with scripted_model() as model:
        response = await post(model, path, body, headers=headers)
    assert called_tool(response.json()) == "locum__read_file"


@pytest.mark.parametrize("api_format", API_FORMATS)
async def test_each_api_format_is_recorded_alike(api_format):
    path, headers, body, _ = API_FORMATS[api_format]
    async with scripted_model() as model:
        await post(model, path, body, headers=headers)
    [request] = model.requests
    assert request.key == "k"
    assert request.model == "m"
    assert request.effort == "high"
    assert request.tools == ["locum__read_file"]
    assert request.prompt == READ_TWICE
    assert request.results == ["first"]
    assert request.body == body
    assert request.size == len(json.dumps(body, separators=(",", ":")))


@pytest.mark.parametrize(
    ("path", "piece"),
    [
        ("/v1/messages", lambda event: event.get("delta", {}).get("text")),
        (CHAT, lambda event: event["choices"][0]["delta"].get("content")),
        ("/v1/responses", lambda event: event.get("delta")),
        ("/v1beta/models/m:streamGenerateContent", lambda event: event["candidates"][0]["content"]["parts"][0]["text"]),
    ],
)
async def test_a_big_answer_streams_whole_in_several_chunks(path, piece):
    text = "é\n" * 500_000
    async with scripted_model() as model:
        response = await post(model, path, {"stream": True, "messages": [user_message(say(text))]})
    events = [json.loads(line[6:]) for line in response.text.splitlines() if line.startswith("data: {")]
    pieces = list(filter(None, map(piece, events)))
    assert len(pieces) > 1
    assert "".join(pieces) == text


async def test_a_custom_tool_is_called_with_plain_input():
    body = {"tools": [{"type": "custom", "name": "patch"}, {"type": "web_search"}], "input": call("patch", input="x")}
    async with scripted_model() as model:
        [item] = (await post(model, "/v1/responses", body)).json()["output"]
    assert item["type"] == "custom_tool_call"
    assert item["input"] == "x"
    assert model.requests[0].tools == ["patch", "web_search"]


async def test_a_scripted_failure_is_an_http_error():
    async with scripted_model() as model:
        response = await post(model, CHAT, {"messages": [user_message(fail(429, "slow down"))]})
    assert response.status_code == 429
    assert response.json()["error"]["message"] == "slow down"


async def test_an_unreadable_request_is_an_http_error():
    async with scripted_model() as model:
        response = await post(model, CHAT, ["not", "a", "request"])
    assert response.status_code == 400


async def test_listing_models_is_not_recorded():
    async with scripted_model() as model, httpx2.AsyncClient(trust_env=False) as client:
        listing = (await client.get(f"{model.url}/v1/models")).json()
    assert tuple(entry["id"] for entry in listing["data"]) == MODELS
    assert model.requests == []


async def test_closing_hangs_up_on_a_paused_request():
    async def ask(model):
        with pytest.raises(httpx2.TransportError):
            await post(model, CHAT, {"messages": [user_message(pause(3600))]})

    async with anyio.create_task_group() as group, scripted_model() as model:
        group.start_soon(ask, model)
        while not model.requests:
            await anyio.lowlevel.checkpoint()


async def chat_answer(body):
    async with scripted_model() as model:
        response = await post(model, CHAT, body)
    return response.json()["choices"][0]["message"]["content"]


async def test_a_request_for_a_title_does_not_run_the_script():
    body = {"messages": [{"role": "system", "content": "You are a title generator."}, user_message(fail(500))]}
    assert await chat_answer(body) == "Scripted"


async def test_a_request_with_a_schema_gets_a_fitting_value_and_does_not_run_the_script():
    schema = {"properties": {"score": {"type": "INTEGER"}, "choice": {"enum": ["small", "large"]}}}
    body = {"messages": [user_message(fail(500))], "response_format": {"json_schema": {"schema": schema}}}
    assert json.loads(await chat_answer(body)) == {"score": 1, "choice": "small"}
