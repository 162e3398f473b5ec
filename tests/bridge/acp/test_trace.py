"""The ACP messages in the debug log, when an agent streams its text in chunks."""

import pytest
from harness import steps

pytestmark = pytest.mark.anyio
KEY = "made-up-half-and-other-half"
FIRST_HALF = KEY[:12]
SECOND_HALF = KEY[12:]


@pytest.fixture(scope="module")
def shared_user(shared_user):
    shared_user.env |= {"LOCUM_LOG_FILE": str(shared_user.home / "debug.log"), "FAKE_API_KEY": KEY}
    return shared_user


def log_of(user):
    """Without the prompts, which spell out each chunk."""
    lines = (user.home / "debug.log").read_text().splitlines()
    return "\n".join(line for line in lines if '"session/prompt"' not in line)


@pytest.mark.parametrize("step", ["say", "think"])
async def test_a_key_that_is_split_between_chunks_is_scrubbed(shared_user, shared, step):
    usage = ["update", {"sessionUpdate": "usage_update"}]
    await shared.ask(steps([step, f"I {step} {FIRST_HALF}"], usage, [step, f"{SECOND_HALF}."]))
    assert f"I {step} [secret]." in log_of(shared_user)
    assert FIRST_HALF not in log_of(shared_user)


async def test_another_conversation_that_ends_between_two_chunks_does_not_split_a_key(shared_user, shared, tmp_path):
    gate = tmp_path / "gate"
    prompt = steps(["say", f"Between {FIRST_HALF}"], ["wait_for", str(gate)], ["say", SECOND_HALF])
    running = await shared.begin(prompt, "answering")
    await shared.ask("hello")
    gate.touch()
    await shared.get(running)
    assert "Between [secret]" in log_of(shared_user)


async def test_the_last_words_of_an_agent_that_crashes_are_logged(shared_user, shared):
    await shared.ask(steps(["say", "last "], ["say", "words"], ["exit", 1]))
    assert "last words" in log_of(shared_user)
