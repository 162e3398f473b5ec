"""A provider's prompt cache stays warm only while the start of each request stays byte for byte the same."""

import json
import re

import pytest
from habits import done

pytestmark = [pytest.mark.anyio, pytest.mark.real]

# These agents write a directory of the session's own into their system prompt, as docs/benchmarks.md says.
NAME_THEIR_SESSION = {"copilot", "opencode-1", "opencode-2", "kilo", "pi"}
SESSION_DIRECTORY = re.compile(r"/(sessions|session-state)/[\w-]+")


def start_of(request):
    """The tools and the system prompt, which every API puts before the first message of the user."""
    return json.dumps(request.body.get("tools")), request.system


async def test_what_comes_before_the_first_message_is_the_same_across_turns_conversations_and_servers(
    agent, own, user, model
):
    own(agent.style, canaries=False)
    (user.project / "part").mkdir()
    async with user.stdio("--wait", 150) as locum:
        first = done(await locum.ask("One."))
        done(await locum.follow(first, "Two."))
        done(await locum.ask("Three.", cwd="part"))
    async with user.stdio("--wait", 150) as locum:
        done(await locum.ask("Four."))
    starts = [start_of(request) for request in model.requests]
    assert starts[1] == starts[0]
    if agent.style in NAME_THEIR_SESSION:
        starts = [(tools, SESSION_DIRECTORY.sub("", system)) for tools, system in starts]
    assert starts == [starts[0]] * 4
