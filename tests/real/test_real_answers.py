"""Each real agent against each fault of a provider: no answer is glued together, and no cut one is called done."""

import pytest
from habits import BY_STYLE, amend, built_in, done, ours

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
PIXEL_PNG = bytes.fromhex(
    "89504e470d0a1a0a0000000d49484452000000010000000108060000001f15c489"
    "0000000d4944415478da63f8cfc0f01f00050001ff56c72f0d0000000049454e44ae426082"
)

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


async def test_each_fault_of_a_provider_is_told_truly(agent, own, user):
    own(agent.style, canaries=False)
    retry_only_once(agent, user)
    (user.project / "pixel.png").write_bytes(PIXEL_PNG)
    found = {}
    async with user.stdio("--wait", 120) as locum:
        for fault, script in SCRIPTS.items():
            result = await locum.ask("\n".join(script))
            found[fault] = (result.status, result.answer.replace(ENDLESS_CONTINUATION, ""))
        unpaid = await locum.ask(fail(402, "Please add funds."))
        too_long = await locum.ask(overflow())
        image = await locum.ask("What is this?", files=["pixel.png"], model=agent.other)
        if agent.style not in GIVES_UP_ON_429:
            await locum.stop(await locum.begin(fail(429, "Rate limit reached."), "rate-limited, and retrying"))
    assert found == USUAL | DEPARTURES.get(agent.style, {})
    assert "Please add funds." in unpaid.head
    if agent.style in ANSWERS_FROM_A_SUMMARY:
        assert (too_long.status, too_long.answer) == ("done", "ok")
    else:
        assert too_long.error == "model_error"
        assert "context" in too_long.head.lower()
    assert image.error == ("bad_input" if agent.style in DROPS_IMAGES else None), image.text


# codex is the one agent that locks a session while a process has it open.
@pytest.mark.parametrize("agent", [BY_STYLE["codex"]], ids=["codex"])
async def test_a_second_server_resumes_a_conversation_with_its_attachment(agent, own, user, model):
    own(agent.style, canaries=False)
    (user.project / "notes.txt").write_text("a walrus\n")
    async with user.stdio("--wait", 120) as first_server, user.stdio("--wait", 120) as second_server:
        first = done(await first_server.ask("Read this.", files=["notes.txt"]))
        second = done(await second_server.follow(first, say("again")))
    assert "note:" not in second.head
    assert "a walrus" in model.requests[-1].text
    assert built_in(model.requests[-1]) == set()
    assert ours(model.requests[-1]) == ours(model.requests[0])
