"""Real agents' failures are reported as what they are, and a conversation outlives them."""

from contextlib import suppress
from types import SimpleNamespace

import psutil
import pytest
from habits import amend, done
from harness import until

from locum.bridge.style import loader
from locum.bridge.system import files
from locum.server.audit.mock_model.script import call, fail, pause, say

pytestmark = [pytest.mark.anyio, pytest.mark.real]

ERRORS = {
    400: ("model_error", "The request is malformed."),
    401: ("not_logged_in", "Incorrect API key provided."),
    429: ("rate_limited", "Slow down."),
}
# These retry for minutes, and have no setting for it.
KEEP_RETRYING = {("copilot", 429), ("opencode-1", 429), ("opencode-2", 429), ("qwen", 429), ("kilo", 429)}
# These put their own words in place of the provider's.
OWN_WORDS = {
    ("copilot", 401): "HTTP 401",
    ("codex", 401): "Authentication required",
    ("codex", 429): "429 Too Many Requests",
    ("opencode-2", 401): "Authentication required",
}


def cut_retries(agent, user):
    user.env |= {"CLAUDE_CODE_MAX_RETRIES": "0", "GOOSE_PROVIDER_SKIP_BACKOFF": "true"}
    path = user.home / agent.model_file
    config = files.read(path)
    match agent.style:
        case "codex":
            config["model_providers"]["scripted"] |= {"request_max_retries": 0, "stream_max_retries": 0}
        case "gemini":
            config["general"]["maxAttempts"] = 1
        case "kimi":
            config["loop_control"] = {"max_attempts_per_step": 1}
        case "pi":
            config["retry"] = {"enabled": False}
    amend(path, **config)


def as_configured(agent, model):
    """How the agent's own config spells one of its models."""
    if agent.style == "pi":
        model = model.partition("/")[2]
    return f'"{model.removesuffix("(openai)")}"'


@pytest.fixture(scope="module")
async def seen(agent, user_of):
    """One conversation that is stopped and then meets each error, and new ones after a change of the config."""
    seen = SimpleNamespace()
    async with user_of(agent, canaries=False) as (user, model, _):
        cut_retries(agent, user)
        async with user.stdio() as locum:
            first = done(await locum.ask("Remember the walrus."))
            # Some agents join an unanswered prompt to the next one. The script forgets all before a `fail`.
            await locum.follow(first, f"{pause(120)}\n{fail(400)}", wait=0)
            await until(lambda: len(model.requests) == 2, 60)
            seen.stopped = await locum.stop(first)
            seen.after_stop = await locum.follow(first, say("going on"))
            seen.request_after_stop = model.requests[-1]

            seen.failed = {
                status: await locum.follow(first, fail(status, words))
                for status, (_, words) in ERRORS.items()
                if (agent.style, status) not in KEEP_RETRYING
            }
            seen.failed_midway = await locum.follow(first, f"{call('locum:search_files')}\n{fail(400)}")
            seen.after_errors = await locum.follow(first, say("well again"))

            key_file = user.home / agent.key_file
            key_file.write_text(key_file.read_text().replace(agent.canaries.key, "made-up-new-key"))
            seen.after_new_key = await locum.ask("Hello.")
            seen.key = model.requests[-1].key

            model_file = user.home / agent.model_file
            was, now = (as_configured(agent, name) for name in (agent.default, agent.other))
            model_file.write_text(model_file.read_text().replace(was, now, 1))
            seen.after_new_model = await locum.ask("Hello.")
            seen.model = model.requests[-1].model
    return seen


async def test_a_stopped_conversation_goes_on_with_its_history(seen):
    assert seen.stopped.status == "stopped"
    assert done(seen.after_stop).answer == "going on"
    assert "note:" not in seen.after_stop.head
    assert "walrus" in seen.request_after_stop.text


async def test_a_providers_error_is_given_its_kind_and_quoted(agent, seen):
    for status, failed in seen.failed.items():
        kind, words = ERRORS[status]
        assert failed.is_error, failed.text
        assert failed.error == kind, failed.text
        assert OWN_WORDS.get((agent.style, status), words) in failed.text


async def test_an_error_after_a_tool_call_fails_the_turn(seen):
    assert seen.failed_midway.error == "model_error", seen.failed_midway.text


async def test_a_conversation_goes_on_after_errors(seen):
    assert done(seen.after_errors).answer == "well again"


async def test_a_running_server_sends_a_key_that_the_user_has_changed(seen):
    done(seen.after_new_key)
    assert seen.key == "made-up-new-key"


async def test_a_running_server_uses_a_default_model_that_the_user_has_changed(agent, seen):
    assert done(seen.after_new_model).model == agent.other
    assert seen.model.startswith(agent.other_on_wire)


async def test_an_empty_home_is_not_logged_in(agent, user, model, agent_bins):
    user.env["PATH"] = f"{agent_bins[agent.style]}:{agent_bins['node']}:/usr/bin:/bin"
    user.configure(agents={agent.name: {}})
    async with user.stdio() as locum:
        result = await locum.ask("Hello.")
    assert result.error == "not_logged_in", result.text
    assert model.requests == [], result.text


@pytest.mark.parametrize("style", ["pi", *(name for name, style in loader.built_in().items() if style.acp.crash_error)])
@pytest.mark.parametrize("is_in_turn", [True, False], ids=["in a turn", "idle"])
async def test_a_conversation_outlives_the_engine_behind_its_adapter(style, is_in_turn, own, user, model):
    own(style, canaries=False)
    async with user.stdio("--wait", 150) as locum:
        first = done(await locum.ask("Remember the walrus."))
        if is_in_turn:
            await locum.follow(first, f"{pause(120)}\n{fail(400)}", wait=0)
            await until(lambda: len(model.requests) == 2, 60)
        adapters = [adapter for supervisor in locum.process.children() for adapter in supervisor.children()]
        for engine in [engine for adapter in adapters for engine in adapter.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                engine.kill()
        if is_in_turn:
            assert (await locum.get(first)).error == "agent_crashed"
        else:
            # Nothing tells of an idle engine's end before the next prompt.
            assert (await locum.follow(first, say("hello"))).error in (None, "agent_crashed")
        resumed = done(await locum.follow(first, say("going on")))
    assert resumed.answer == "going on"
    assert "walrus" in model.requests[-1].text
