"""An agent's failures are named for what they are."""

import json

import pytest
from harness import fake, steps, until

pytestmark = pytest.mark.anyio
NESTED = {"message": json.dumps({"error": {"message": "This account may not use that model"}})}


@pytest.fixture(scope="module")
def shared_user(shared_user):
    shared_user.env["FAKE_API_KEY"] = "made-up-api-key"
    broken = {"command": ["/bin/sh", "-c", "echo no such module >&2; exit 9"], "isolate": False}
    shared_user.configure(agents={"fake": fake(), "logged-out": fake(isolate=False, logged_out=1), "broken": broken})
    return shared_user


@pytest.mark.parametrize(
    ("step", "kind", "words"),
    [
        (["error", {"code": -32603, "message": "Internal error", "data": NESTED}], "model_error", "may not use that"),
        (["error", {"code": 429, "message": "Slow down"}], "rate_limited", "Slow down"),
        (["error", {"code": -32000, "message": "Authentication required"}], "not_logged_in", "FAKE_API_KEY is set"),
        (["error", {"code": 401, "message": "Bad key made-up-api-key"}], "not_logged_in", "Bad key [secret]"),
        (["error", "not even an object"], "model_error", "not even an object"),
        (["say", "Error: 400 bad request"], "model_error", "400 bad request"),
        (["exit", 3], "agent_crashed", "status 3"),
    ],
)
async def test_a_failure_is_named_with_its_innermost_cause(shared, step, kind, words):
    result = await shared.ask(steps(["say", "so far"], step))
    assert result.is_error, result.text
    assert result.error == kind
    assert result.answer == "so far"
    assert words in result.head
    assert result.conversation in result.head


async def test_an_agent_that_is_not_logged_in_says_how_to_log_in(shared):
    result = await shared.ask("hello", agent="logged-out")
    assert result.error == "not_logged_in"
    assert "fake login" in result.head


async def test_an_agent_that_cannot_start_is_quoted(shared):
    result = await shared.ask("hello", agent="broken")
    assert result.error == "agent_crashed"
    assert "status 9" in result.head
    assert "no such module" in result.head


@pytest.mark.parametrize("phase", ["initialize", "session/new", "session/set_config_option"])
async def test_every_phase_of_starting_has_a_deadline(user, phase):
    user.configure(agents={"fake": fake(isolate=False, hang=phase)}, start_timeout=2)
    async with user.stdio() as locum:
        result = await locum.ask("hello", model="large")
        assert result.error == "timeout"
        assert phase in result.head
        assert "waiting for a browser login" in result.head
        await until(lambda: not locum.descendants())


async def test_an_agent_that_cancels_its_turn_as_it_dies_has_crashed(shared):
    result = await shared.ask(steps(["say", "half"], ["finish", "cancelled"], "end", ["exit", 143]))
    assert result.error == "agent_crashed"
    assert result.answer == "half"


async def test_an_agent_that_cancels_its_turn_and_lives_on_has_stopped(shared):
    assert (await shared.ask(steps(["finish", "cancelled"]))).status == "stopped"
