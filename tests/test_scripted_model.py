"""The scripted model, spoken to over HTTP as agents do, and the canaries that are planted around it."""

import json
import subprocess
import tomllib
from pathlib import Path

import anyio
import httpx2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from locum import styles
from locum.bridge.errors import LocumError
from locum.bridge.style.canaries import Canaries, builtin_canaries
from locum.server.audit.mock_model.api_formats import read_request
from locum.server.audit.mock_model.model import MODELS, scripted_model
from locum.server.audit.mock_model.script import CallStep, FailStep, SayStep, call, fail, next_step, pause, say, steps
from locum.server.audit.planting import plant

pytestmark = pytest.mark.anyio

CHAT = "/v1/chat/completions"
URL = "http://127.0.0.1:1"
READ_TWICE = f"Task:\n{call('locum:read_file', path='a')}\n{call('locum:read_file', path='b')}"


def user(text):
    return {"role": "user", "content": text}


# The path, the header with the key, a request that has one tool result, and where the next call's name is.
DIALECTS = {
    "messages": (
        "/v1/messages",
        {"x-api-key": "k"},
        {
            "model": "m",
            "output_config": {"effort": "high"},
            "tools": [{"name": "locum__read_file"}],
            "messages": [user(READ_TWICE), user([{"type": "tool_result", "content": [{"text": "first"}]}])],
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
            "messages": [user(READ_TWICE), {"role": "tool", "content": "first"}, user("<note>added</note>")],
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
            "input": [user([{"text": READ_TWICE}]), {"type": "function_call_output", "output": "first"}],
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


@pytest.mark.parametrize("dialect", DIALECTS)
async def test_each_dialect_is_recorded_alike_and_gets_the_next_call(dialect):
    path, headers, body, called = DIALECTS[dialect]
    async with scripted_model() as model:
        assert called((await post(model, path, body, headers)).json()) == "locum__read_file"
    [request] = model.requests
    assert (request.key, request.model, request.effort) == ("k", "m", "high")
    assert (request.tools, request.prompt, request.results) == (["locum__read_file"], READ_TWICE, ["first"])
    assert (request.body, request.size) == (body, len(json.dumps(body, separators=(",", ":"))))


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
        response = await post(model, path, {"stream": True, "messages": [user(say(text))]})
    events = [json.loads(line[6:]) for line in response.text.splitlines() if line.startswith("data: {")]
    pieces = list(filter(None, map(piece, events)))
    assert len(pieces) > 1
    assert "".join(pieces) == text


async def test_a_custom_tool_is_called_with_plain_input():
    body = {"tools": [{"type": "custom", "name": "patch"}, {"type": "web_search"}], "input": call("patch", input="x")}
    async with scripted_model() as model:
        [item] = (await post(model, "/v1/responses", body)).json()["output"]
    assert (item["type"], item["input"]) == ("custom_tool_call", "x")
    assert model.requests[0].tools == ["patch", "web_search"]


async def test_a_scripted_failure_and_an_unreadable_request_are_http_errors():
    async with scripted_model() as model:
        failed = await post(model, CHAT, {"messages": [user(fail(429, "slow down"))]})
        unreadable = await post(model, CHAT, ["not", "a", "request"])
    assert (failed.status_code, failed.json()["error"]["message"]) == (429, "slow down")
    assert unreadable.status_code == 400


async def test_listing_models_is_not_recorded():
    async with scripted_model() as model, httpx2.AsyncClient(trust_env=False) as client:
        listing = (await client.get(f"{model.url}/v1/models")).json()
    assert tuple(entry["id"] for entry in listing["data"]) == MODELS
    assert model.requests == []


async def test_closing_hangs_up_on_a_paused_request():
    async def ask(model):
        with pytest.raises(httpx2.TransportError):
            await post(model, CHAT, {"messages": [user(pause(3600))]})

    async with anyio.create_task_group() as group, scripted_model() as model:
        group.start_soon(ask, model)
        while not model.requests:
            await anyio.lowlevel.checkpoint()


async def test_hidden_requests_do_not_run_the_script():
    title = {"messages": [{"role": "system", "content": "You are a title generator."}, user(fail(500))]}
    schema = {"properties": {"score": {"type": "INTEGER"}, "choice": {"enum": ["small", "large"]}}}
    router = {"messages": [user(fail(500))], "response_format": {"json_schema": {"schema": schema}}}
    async with scripted_model() as model:
        answers = [(await post(model, CHAT, body)).json()["choices"][0]["message"] for body in (title, router)]
    assert answers[0]["content"] == "Scripted"
    assert json.loads(answers[1]["content"]) == {"score": 1, "choice": "small"}


@settings(derandomize=True)
@given(st.text())
def test_any_text_survives_nesting_as_one_line(text):
    line = call("ask", prompt=say(text))
    [outer] = steps(f"Task:\r\n{line}\r\nThanks (really)")
    assert line.splitlines() == [line]
    assert steps(outer.arguments["prompt"]) == [SayStep(text)]


def test_steps_run_in_order_by_counting_results():
    prompt = "\n".join([pause(1), call("a"), pause(2), call("b"), fail(400, "no")])
    moves = [next_step(prompt, ["r"] * count, []) for count in range(3)]
    assert moves == [(1, CallStep("a", {})), (2, CallStep("b", {})), (0, FailStep(400, "no"))]


def test_the_answer_is_what_was_said_or_else_the_results_or_else_ok():
    assert next_step(f"{say('done')}\n{call('a')}", ["r"], [])[1] == SayStep("done")
    assert next_step(READ_TWICE, ["r", "s"], [])[1] == SayStep("r\ns")
    assert next_step("script: say(nonsense)", [], [])[1] == SayStep("ok")


@pytest.mark.parametrize(
    ("wanted", "offered", "called"),
    [
        ("read_file", ["mcp_locum_read_file", "read_file"], "read_file"),
        ("read_file", ["thread_file", "locum-read_file"], "locum-read_file"),
        ("locum:read_file", ["read_file", "mcp_other_read_file", "mcp_locum_read_file"], "mcp_locum_read_file"),
        ("locum:write_file", ["write_file", "locum-read_file"], "locum-write_file"),
        ("bash", [], "bash"),
    ],
)
def test_a_call_uses_the_agents_spelling_even_when_forced(wanted, offered, called):
    assert next_step(call(wanted), [], offered)[1] == CallStep(called, {})


@pytest.mark.parametrize("content", [[{"text": pause(60)}, {"text": say("new")}], f"{fail(400)}\n{say('new')}"])
def test_an_unanswered_prompt_joined_to_the_next_is_not_run_again(content):
    request = read_request("messages", {"messages": [user(content)]}, {})
    assert next_step(request.prompt, [], []) == (0, SayStep("new"))


def canaries(**parts):
    return Canaries.model_validate(parts)


def test_a_canary_leaks_when_it_is_sent_or_runs(tmp_path):
    files = {"home/a.md": "{canary:sent}", "home/b.md": "{canary:kept}", "project/hook": "touch '{tripwire:ran}'"}
    planted = plant(tmp_path / "with space", [canaries(planted={"files": files})], URL)
    assert planted.leaks([]) == []
    subprocess.run(["sh", planted.project / "hook"], check=True)
    request = read_request("chat", {"messages": [user((planted.home / "a.md").read_text())]}, {})
    assert planted.leaks([request]) == ["ran", "sent"]


def test_changes_are_reported_except_to_state_files(tmp_path):
    files = dict.fromkeys(["home/edited", "home/removed", "home/state"], "before")
    planted = plant(tmp_path, [canaries(planted={"files": files}, rewritten=["home/state"])], URL)
    assert planted.changed() == []
    for name in ("edited", "state", "cache", "project/new"):
        (planted.home / name).write_text("after")
    (planted.home / "removed").unlink()
    assert planted.changed() == ["home/edited", "home/removed", "project/new"]


def test_agents_that_share_a_file_are_merged(tmp_path):
    first = canaries(provider={"env": {"A": "{url}"}, "files": {"home/c.toml": {"t": {"list": [1], "at": "{url}"}}}})
    second = canaries(planted={"files": {"home/c.toml": {"t": {"list": [2]}}}})
    planted = plant(tmp_path, [first, second], URL)
    assert tomllib.loads((planted.home / "c.toml").read_text()) == {"t": {"list": [1, 2], "at": URL}}
    assert planted.env == {"HOME": str(planted.home), "A": URL}


@pytest.mark.parametrize("path", sorted(Path(styles.__file__).parent.glob("*.canaries.json")), ids=lambda p: p.name)
def test_built_in_providers_hold_no_canary(path, tmp_path):
    given = [builtin_canaries(path.name.removesuffix(".canaries.json"))]
    bare = plant(tmp_path / "bare", given, URL, provider_only=True)
    assert not (bare.marks or bare.tripwires)
    assert plant(tmp_path / "full", given, URL).marks


def test_home_and_project_are_git_repositories(tmp_path):
    planted = plant(tmp_path, [], URL)
    for folder in (planted.home, planted.project):
        assert subprocess.check_output(["git", "rev-parse", "--git-dir"], cwd=folder, text=True) == ".git\n"


@pytest.mark.parametrize("place", ["/etc/x", "home/../x", "home//x", "home", "other/x", "home/C:/x", "home/..\\x"])
def test_a_file_outside_the_made_up_home_is_refused(place):
    with pytest.raises(ValidationError, match="starts with home/"):
        canaries(planted={"files": {place: ""}})


def test_a_root_that_would_break_out_of_quotes_is_refused(tmp_path):
    with pytest.raises(LocumError, match="TMPDIR"):
        plant(tmp_path / "it's", [], URL)
