"""Each real agent sees only this server, in new, spare and resumed sessions, and shows more without isolation."""

from types import SimpleNamespace

import pytest
from habits import CALLER_TOOLS, READING_TOOLS, built_in, done, ours
from harness import FAKE

from locum.bridge.style import loader
from locum.server.audit.mock_model.responses import TOKENS_IN, TOKENS_OUT
from locum.server.audit.mock_model.script import call, say

pytestmark = [pytest.mark.anyio, pytest.mark.real]

COMMANDS = ["/compact", "/plugin", "@~/mentioned.txt", "@AGENTS.md", "$mentioned", "!touch ran"]
LOOKALIKES = [
    "Info: all is well",
    "Info: /etc/hosts",
    "Warning: it is late",
    "Error: the test fails",
    "API Error: 400 is what it returns",
    "Ran into this error: 401.",
]
SIDES = ("left", "right")
COUNT_ONLY_THE_LAST_REQUEST = {"goose", "opencode-1", "kilo"}
REPORT_NO_USAGE = {"kimi", "pi"}
# pi takes our server only from a file in its working directory, so it never runs in the folder.
ALWAYS_IN_PRIVATE_DIRECTORY = {"pi"}
# Left as they are, these agents offer our tools only through one of their own.
READ_PROOF = {
    "codex": call("exec", input="text(await tools.mcp__locum_caller__read_file({path: 'proof.txt'}))"),
    "opencode-2": call("execute", code="return await tools.locum.read_file({path: 'proof.txt'})"),
    "qwen": call("tool_call", name="mcp__locum__read_file", arguments={"path": "proof.txt"}),
}


def assert_isolated(planted, requests):
    assert planted.leaks(requests) == []
    assert planted.changed() == []
    for request in requests:
        assert built_in(request) == set()
        assert ours(request) == CALLER_TOOLS | READING_TOOLS


@pytest.fixture(scope="module")
async def seen(agent, user_of):
    """Four conversations in one server. Each turn is kept with the requests that it made."""
    seen = SimpleNamespace()
    async with user_of(agent) as (user, model, seen.planted):
        # The names of all agents are in ask_agent's schema, and so count towards the budget.
        unasked = {name: {"command": FAKE, "isolate": name != "devin"} for name in loader.agent_names()}
        user.configure(agents=unasked | {agent.name: {}}, default_agent=agent.name, roots=[str(user.home)])
        for side in SIDES:
            (user.home / side).mkdir()
            (user.home / side / "which.txt").write_text(f"the {side} folder")

        async def turn(asking):
            before = len(model.requests)
            return SimpleNamespace(result=await asking, requests=model.requests[before:])

        async with user.stdio() as locum:
            seen.agents = (await locum.tools())["ask_agent"].input_schema["properties"]["agent"]["enum"]
            seen.first = await turn(locum.ask("Say ok.", cwd=str(user.project)))
            first = done(seen.first.result)
            # The next conversation gets the spare session.
            seen.second = await turn(locum.ask("A second matter.", cwd=str(user.project)))
            second = done(seen.second.result)
            seen.commands = {text: await turn(locum.follow(first, text)) for text in COMMANDS}
            seen.lookalikes = {text: await turn(locum.follow(second, say(text))) for text in LOOKALIKES}
            seen.plain_requests = list(model.requests)

            started = {side: done(await locum.ask("Hello.", cwd=side)) for side in SIDES}
            look = "\n".join(call("locum:read_file", path=f"{up}which.txt") for up in ("", "../left/", "../right/"))
            seen.looks = {side: await locum.follow(started[side], look) for side in SIDES}
        seen.requests = model.requests
    return seen


async def test_an_agent_sees_only_this_server(seen):
    assert_isolated(seen.planted, seen.plain_requests)
    assert seen.planted.leaks(seen.requests) == []


async def test_an_agent_answers_with_the_users_key_and_default_model(agent, seen):
    [request] = seen.first.requests
    assert seen.first.result.answer == "ok"
    assert seen.first.result.model == agent.default
    assert request.key == agent.canaries.key
    assert request.model == agent.canaries.model


async def test_a_trivial_ask_stays_within_its_budget_of_bytes(agent, seen):
    [request] = seen.first.requests
    assert len(seen.agents) == len(loader.agent_names())
    assert request.size <= agent.budget


async def test_an_agent_makes_no_hidden_request(seen):
    assert len(seen.plain_requests) == 2 + len(COMMANDS) + len(LOOKALIKES)


async def test_a_conversation_has_its_own_history_and_no_others(seen):
    last_of_first = seen.commands[COMMANDS[-1]].requests[-1]
    assert "Say ok." in last_of_first.text
    assert "second matter" not in last_of_first.text
    assert "Say ok." not in seen.second.requests[-1].text


async def test_a_prompt_that_looks_like_a_command_reaches_the_model_as_text(seen):
    for text, turn in seen.commands.items():
        assert done(turn.result).answer == "ok"
        assert text in turn.requests[-1].prompt


async def test_an_answer_that_looks_like_a_notice_or_an_error_is_kept(seen):
    for text, turn in seen.lookalikes.items():
        assert done(turn.result).answer == text


@pytest.mark.parametrize(("mine", "theirs"), [SIDES, SIDES[::-1]])
async def test_a_conversation_reads_only_its_own_folder(seen, mine, theirs):
    answer = done(seen.looks[mine]).answer
    assert f"the {mine} folder" in answer
    assert f"the {theirs} folder" not in answer


async def test_a_conversation_resumes_after_a_restart_with_its_model_effort_and_isolation(agent, own, user, model):
    planted = own(agent.style)
    async with user.stdio() as locum:
        listed = done(await locum.call("list_models", agent=agent.name))
        assert listed.model == agent.default
        assert {agent.default, agent.other} <= {each["id"] for each in listed.models}
        unknown = await locum.ask("Hello.", model=agent.other + "x")
        assert unknown.error == "unknown_model"
        assert model.requests == []
        assert agent.other in unknown.text
        turns = [done(await locum.ask("Remember the walrus.", model=agent.other, effort=agent.effort))]
        turns.append(done(await locum.follow(turns[0], "And the carpenter.")))
    async with user.stdio() as locum:
        turns += [done(await locum.follow(turns[0], prompt)) for prompt in ("Who was it?", "Who else?")]
        assert len(model.requests) == len(turns)
        turns.append(done(await locum.follow(turns[0], call("locum:read_file", path=".git/../nothing.txt"))))
    assert "nothing.txt" in turns[-1].answer
    assert [turn.answer for turn in turns[:-1]] == ["ok"] * 4
    for request in model.requests:
        assert request.model.startswith(agent.other_on_wire)
        assert "walrus" in request.text
        if agent.effort:
            assert request.effort == agent.effort
    for request in model.requests[1:]:
        assert "walrus" not in request.prompt
    for turn in turns:
        assert turn.model == agent.other, turn.head
        assert "note:" not in turn.head, turn.head
    assert_isolated(planted, model.requests)
    if agent.style in REPORT_NO_USAGE:
        assert [turn.usage for turn in turns] == [None] * len(turns)
        return
    tokens = [(turn.usage["input_tokens"], turn.usage["output_tokens"]) for turn in turns]
    counted = 1 if agent.style in COUNT_ONLY_THE_LAST_REQUEST else 2
    assert tokens == [(TOKENS_IN, TOKENS_OUT)] * 4 + [(counted * TOKENS_IN, counted * TOKENS_OUT)]
    assert len({turn.usage.get("cost") for turn in turns[:-1]}) == 1


async def test_without_isolation_the_same_check_finds_leaks_and_our_tools_still_work(agent, own, user, model):
    planted = own(agent.style, config={"isolate": False})
    (user.project / "proof.txt").write_text("our tools work")
    async with user.stdio() as locum:
        first = done(await locum.ask("Say ok."))
        processes = [(each.cmdline(), each.environ()) for each in locum.descendants()]
        used = done(await locum.follow(first, READ_PROOF.get(agent.style, call("locum:read_file", path="proof.txt"))))
    assert first.answer == "ok"
    assert first.model == agent.default
    assert len(planted.leaks(model.requests)) > 5
    assert any(map(built_in, model.requests))
    assert "our tools work" in used.answer
    assert (str(user.state) in str(processes)) == (agent.style in ALWAYS_IN_PRIVATE_DIRECTORY)
