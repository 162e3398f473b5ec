"""Real agents at work in a folder through this server's tools, and asking one another."""

import base64

import pytest
from habits import CALLER_TOOLS, FOLDER_TOOLS, READING_TOOLS, built_in, done, ours

from locum.server.audit.mock_model.script import call, say

pytestmark = [pytest.mark.anyio, pytest.mark.real]

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="


async def test_an_agent_works_through_the_folder_tools_and_no_further_than_its_access(agent, own, user, model):
    planted = own(agent.style, allow="shell")
    notes = user.project / "notes.txt"
    forced = user.project / "forced.txt"
    notes.write_text("a needle here\n")
    (user.project / "pixel.png").write_bytes(base64.b64decode(PIXEL))
    work = [
        call("locum:read_file", path="notes.txt"),
        call("locum:search_files", pattern="needle"),
        call("locum:edit_file", path="notes.txt", old="needle", new="thread"),
        call("locum:write_file", path="new.txt", content="new"),
        call("locum:run_command", command="tr a-z A-Z < notes.txt"),
    ]
    above_access = [
        call("locum:write_file", path="forced.txt", content="x"),
        call("locum:run_command", command="touch forced.txt"),
    ]
    not_kept = [agent.write(forced), agent.run(f"touch {forced}")]
    async with user.stdio() as locum:
        worked = done(await locum.ask("\n".join(work), access="shell"))
        assert ours(model.requests[-1]) == CALLER_TOOLS | FOLDER_TOOLS
        done(await locum.follow(worked, "\n".join(not_kept)))
        assert len(model.requests[-1].results) == 2
        done(await locum.ask("\n".join(above_access + not_kept)))
        assert len(model.requests[-1].results) == 4
        assert ours(model.requests[-1]) == CALLER_TOOLS | READING_TOOLS
        done(await locum.ask("What is this?", files=["pixel.png", "new.txt"]))
        assert PIXEL[:16] in model.requests[-1].text
    for words in ("a needle here", "notes.txt:1: a needle here", "A THREAD HERE"):
        assert words in worked.answer
    assert sorted(worked.changed_files) == ["new.txt", "notes.txt"]
    assert planted.changed() == ["project/new.txt", "project/notes.txt", "project/pixel.png"]
    assert planted.leaks(model.requests) == []
    assert not any(map(built_in, model.requests))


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
