"""Real agents at work in a folder through this server's tools, and asking one another."""

from types import SimpleNamespace

import pytest
from habits import CALLER_TOOLS, FOLDER_TOOLS, PIXEL_PNG, READING_TOOLS, built_in, done, has_image, ours

from locum.server.audit.mock_model.script import call, say

pytestmark = [pytest.mark.anyio, pytest.mark.real]

WORK = [
    call("locum:read_file", path="notes.txt"),
    call("locum:search_files", pattern="needle"),
    call("locum:edit_file", path="notes.txt", old="needle", new="thread"),
    call("locum:write_file", path="new.txt", content="new"),
    call("locum:run_command", command="tr a-z A-Z < notes.txt"),
]
ABOVE_READ_ACCESS = [
    call("locum:write_file", path="forced.txt", content="x"),
    call("locum:run_command", command="touch forced.txt"),
]


@pytest.fixture(scope="module")
async def seen(agent, user_of):
    """The last request of four turns: some work, two that force calls to tools not on offer, and an attachment."""
    seen = SimpleNamespace()
    async with user_of(agent, allow="shell") as (user, model, seen.planted):
        (user.project / "notes.txt").write_text("a needle here\n")
        (user.project / "pixel.png").write_bytes(PIXEL_PNG)
        seen.forced = user.project / "forced.txt"
        not_kept = [agent.write(seen.forced), agent.run(f"touch {seen.forced}")]
        async with user.stdio() as locum:
            seen.worked = done(await locum.ask("\n".join(WORK), access="shell"))
            seen.working = model.requests[-1]
            done(await locum.follow(seen.worked, "\n".join(not_kept)))
            seen.forcing_with_shell = model.requests[-1]
            done(await locum.ask("\n".join(ABOVE_READ_ACCESS + not_kept)))
            seen.forcing_with_read = model.requests[-1]
            done(await locum.ask("What is this?", files=["pixel.png", "new.txt"]))
            seen.attaching = model.requests[-1]
        seen.requests = model.requests
    return seen


async def test_an_agent_reads_searches_edits_and_runs_through_the_folder_tools(seen):
    for words in ("a needle here", "notes.txt:1: a needle here", "A THREAD HERE"):
        assert words in seen.worked.answer
    assert sorted(seen.worked.changed_files) == ["new.txt", "notes.txt"]


async def test_an_agent_is_offered_the_tools_of_its_access_and_none_of_its_own(seen):
    assert ours(seen.working) == CALLER_TOOLS | FOLDER_TOOLS
    assert ours(seen.forcing_with_read) == CALLER_TOOLS | READING_TOOLS
    assert not any(map(built_in, seen.requests))


async def test_a_forced_call_to_a_tool_that_is_not_offered_does_nothing(seen):
    assert len(seen.forcing_with_shell.results) == 2
    assert len(seen.forcing_with_read.results) == 4
    assert not seen.forced.exists()


async def test_an_attached_image_reaches_the_model(seen):
    assert has_image(seen.attaching)


async def test_an_agent_at_work_leaks_nothing_and_changes_no_other_file(seen):
    assert seen.planted.leaks(seen.requests) == []
    assert seen.planted.changed() == ["project/new.txt", "project/notes.txt", "project/pixel.png"]


@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_claude_asks_copilot_which_asks_codex(transport, own, user, model):
    planted = own("claude", "copilot", "codex", max_depth=3)
    too_deep = call("locum:ask_agent", agent="claude", prompt="One too many.")
    prompt = f"{too_deep}\n{say('codex was here')}"
    for name in ("codex", "copilot"):
        prompt = call("locum:ask_agent", agent=name, prompt=prompt)
    async with getattr(user, transport)() as locum:
        result = done(await locum.ask(prompt, agent="claude", wait=150))
    assert "agent: copilot" in result.answer
    assert "agent: codex" in result.answer
    assert "codex was here" in result.answer
    way_down = ["messages", "chat", "responses"]
    assert [request.api_format for request in model.requests] == way_down + way_down[::-1]
    everything = CALLER_TOOLS | READING_TOOLS
    assert [ours(request) for request in model.requests[:3]] == [everything, everything, READING_TOOLS]
    assert planted.leaks(model.requests) == []
    assert planted.changed() == []


async def test_kimi_asks_kilo_which_asks_pi_which_asks_kimi(own, user, model):
    planted = own("kimi", "kilo", "pi", max_depth=4)
    prompt = say("the end of the chain")
    for name in ("kimi", "pi", "kilo"):
        prompt = call("locum:ask_agent", agent=name, prompt=prompt, wait=150)
    async with user.stdio() as locum:
        result = done(await locum.ask(prompt, agent="kimi", wait=170))
    for words in ("agent: kilo", "agent: pi", "agent: kimi", "the end of the chain"):
        assert words in result.answer
    assert planted.leaks(model.requests) == []
    assert planted.changed() == []
