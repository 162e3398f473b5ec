"""The main job, through a real MCP client: conversations, prompts and answers."""

from types import SimpleNamespace

import pytest
from harness import fake, steps

pytestmark = pytest.mark.anyio


@pytest.fixture(scope="module")
async def two_turns(new_user, connect_as):
    """Two turns of one conversation, with another conversation between them."""
    async with connect_as(new_user()) as locum:
        first = await locum.ask(steps(["say", "one"]))
        await locum.ask("another conversation")
        second = await locum.follow(first, steps("report"))
    return SimpleNamespace(first=first, second=second)


async def test_a_result_is_a_header_a_blank_line_and_the_answer(two_turns):
    first = two_turns.first
    assert first.text == f"status: done | agent: fake | model: small | conversation: {first.conversation}\n\none"
    assert not first.is_error


async def test_a_follow_up_has_its_history_and_no_other(two_turns):
    history = two_turns.second.report["history"]
    assert len(history) == 2
    assert "another" not in str(history)


@pytest.mark.parametrize("prompt", ["/compact", "  /logout", "$skill", "!ls", "@file"])
async def test_a_prompt_never_starts_with_a_command(shared, prompt):
    first = await shared.ask("hello")
    assert (await shared.follow(first, prompt)).answer == f"Task:\n{prompt}"


async def test_a_plain_follow_up_arrives_as_typed(shared):
    first = await shared.ask("hello")
    assert (await shared.follow(first, "plain")).answer == "plain"


@pytest.fixture(scope="module")
async def reviewer(new_user):
    """Two turns with an agent that has a name, instructions and a model in the config."""
    user = new_user()
    user.configure(agents={"reviewer": fake(config={"instructions": "Review {dir} strictly.", "model": "large"})})
    async with user.stdio() as locum:
        first = await locum.ask("hello")
        second = await locum.follow(first, "again")
    return SimpleNamespace(project=user.project, first=first, second=second)


async def test_instructions_and_the_folder_are_told_once(reviewer):
    assert reviewer.first.answer.startswith(f"Review {{dir}} strictly.\n\nYou can read the folder {reviewer.project} ")
    assert reviewer.second.answer == "again"


async def test_a_result_names_the_configured_agent_and_model(reviewer):
    assert reviewer.first.agent == "reviewer"
    assert reviewer.first.model == "large"
