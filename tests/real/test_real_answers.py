"""Each real agent against each fault of a provider: no answer is glued together, and no cut one is called done."""

from types import SimpleNamespace

import pytest
from habits import PIXEL_PNG, amend, built_in, done, ours

from locum.bridge.system import files
from locum.server.audit.mock_model.script import (
    ENDLESS_CONTINUATION,
    break_off,
    call,
    content_filter,
    fail,
    narrate,
    overflow,
    say,
    token_limit,
)

pytestmark = [pytest.mark.anyio, pytest.mark.real]

BROKEN = "It is safe to delete the "
WHOLE = "Nothing is safe to delete."
FIRST_HALF = "The first half, "
SECOND_HALF = "and the second."
FILTERED = "This is filtered "
SEARCH = call("locum:search_files")
RATE_LIMIT = fail(429, "Rate limit reached.")

SCRIPTS = {
    "narration": [narrate("Let me look."), SEARCH, say(WHOLE)],
    "broken stream": [break_off(BROKEN), say(WHOLE)],
    "token limit": [token_limit(FIRST_HALF)],
    "continuation": [token_limit(FIRST_HALF), say(SECOND_HALF)],
    "content filter": [content_filter(FILTERED)],
}
USUAL = {
    "narration": ("done", WHOLE),
    "broken stream": ("done", WHOLE),
    "token limit": ("cut", FIRST_HALF),
    "continuation": ("done", FIRST_HALF + SECOND_HALF),
    "content filter": ("cut", FILTERED),
}
DOES_NOT_CONTINUE = {"continuation": ("cut", FIRST_HALF)}
DOES_NOT_RETRY = {"broken stream": ("failed", BROKEN)}
# docs/agents.md lists these: the agent shows nothing of the fault, over ACP or in its files.
NO_SIGN_OF_FILTER = {"content filter": ("done", FILTERED)}
NO_SIGN_OF_LIMIT = {"token limit": ("done", FIRST_HALF), "continuation": ("done", FIRST_HALF)}
DEPARTURES = {
    "codex": DOES_NOT_CONTINUE,
    "opencode-1": DOES_NOT_CONTINUE,
    "kilo": DOES_NOT_CONTINUE | DOES_NOT_RETRY,
    "kimi": DOES_NOT_CONTINUE,
    "pi": DOES_NOT_CONTINUE,
    "qwen": NO_SIGN_OF_FILTER,
    "gemini": DOES_NOT_RETRY | NO_SIGN_OF_LIMIT | NO_SIGN_OF_FILTER,
    "goose": DOES_NOT_RETRY | NO_SIGN_OF_LIMIT | NO_SIGN_OF_FILTER,
}
# codex fails at once on a 429, with `rate_limited`.
GIVES_UP_ON_429 = {"codex"}
# After an overflow these ask again with a summary in place of the prompt, and the summary holds no script.
ANSWERS_FROM_A_SUMMARY = {"kimi", "kilo"}
# These would drop an image for their other model, which declares no image input.
DROPS_IMAGES = {"opencode-1", "qwen", "kimi", "kilo", "pi"}


def retry_only_once(agent, user):
    if agent.style == "codex":
        path = user.home / agent.model_file
        config = files.read(path)
        config["model_providers"]["scripted"] |= {"request_max_retries": 0, "stream_max_retries": 1}
        amend(path, **config)


@pytest.fixture(scope="module")
async def results(agent, user_of):
    """What a new conversation gives for each fault."""
    async with user_of(agent, canaries=False) as (user, _, _):
        retry_only_once(agent, user)
        (user.project / "pixel.png").write_bytes(PIXEL_PNG)
        async with user.stdio("--wait", 120) as locum:
            seen = SimpleNamespace()
            seen.by_script = {name: await locum.ask("\n".join(script)) for name, script in SCRIPTS.items()}
            seen.unpaid = await locum.ask(fail(402, "Please add funds."))
            seen.too_long = await locum.ask(overflow())
            seen.image = await locum.ask("What is this?", files=["pixel.png"], model=agent.other)
            if agent.style in GIVES_UP_ON_429:
                seen.limited = await locum.ask(RATE_LIMIT)
            else:
                seen.limited = await locum.begin(RATE_LIMIT, "rate-limited")
                await locum.stop(seen.limited)
    return seen


@pytest.mark.parametrize("script", SCRIPTS)
async def test_an_answer_is_given_once_and_called_done_only_if_it_is_whole(agent, results, script):
    status, answer = (USUAL | DEPARTURES.get(agent.style, {}))[script]
    result = results.by_script[script]
    assert result.status == status
    assert result.answer.replace(ENDLESS_CONTINUATION, "") == answer


async def test_a_providers_demand_for_payment_is_quoted(results):
    assert "Please add funds." in results.unpaid.head


async def test_an_overflow_of_the_context_is_named_unless_the_agent_recovers(agent, results):
    if agent.style in ANSWERS_FROM_A_SUMMARY:
        assert done(results.too_long).answer == "ok"
    else:
        assert results.too_long.error == "model_error"
        assert "context" in results.too_long.head.lower()


async def test_an_image_is_refused_only_if_the_agent_would_drop_it(agent, results):
    assert results.image.error == ("bad_input" if agent.style in DROPS_IMAGES else None), results.image.text


async def test_a_rate_limit_is_named_while_the_agent_retries_or_when_it_gives_up(agent, results):
    words = "error: rate_limited" if agent.style in GIVES_UP_ON_429 else "doing: rate-limited, and retrying"
    assert words in results.limited.head


# codex is the one agent that locks a session while a process has it open.
async def test_a_second_server_resumes_a_conversation_with_its_attachment(own, user, model):
    own("codex", canaries=False)
    (user.project / "notes.txt").write_text("a walrus\n")
    async with user.stdio("--wait", 120) as first_server, user.stdio("--wait", 120) as second_server:
        first = done(await first_server.ask("Read this.", files=["notes.txt"]))
        second = done(await second_server.follow(first, say("again")))
    assert "note:" not in second.head
    assert "a walrus" in model.requests[-1].text
    assert built_in(model.requests[-1]) == set()
    assert ours(model.requests[-1]) == ours(model.requests[0])
