"""Sub-agents as callers: depth, limits, and what each may see and pass on."""

import json
import re

import httpx2
import pytest
from harness import delegate, fake, steps, until

pytestmark = pytest.mark.anyio
KEEPS_A_TOOL = {"builtin_tools": {"only": ["look"]}}


@pytest.fixture(scope="module")
def shared_user(shared_user):
    agents = {
        "fake": fake(),
        "open": fake(isolate=False),
        "keeps": fake(config=KEEPS_A_TOOL),
        "granted": fake(config=KEEPS_A_TOOL | {"nested": True}),
    }
    shared_user.configure(agents=agents, allow="shell")
    (shared_user.project / "a/b").mkdir(parents=True)
    (shared_user.project / "outside.txt").write_text("not for you")
    return shared_user


def innermost(result):
    """The report of the agent at the end of a delegation."""
    return json.loads(result.answer[result.answer.index("{") :])


async def test_an_agent_at_the_depth_limit_can_neither_see_nor_call_the_delegation_tools(connect):
    async with connect() as locum:
        second = innermost(await locum.ask(steps(delegate("report"))))
        forced = await locum.ask(steps(delegate(delegate(["say", "too deep"]))))
    assert [tool["name"] for tool in second["tools"]] == ["read_file", "search_files"]
    assert "max_depth" in forced.answer
    assert "too deep" not in forced.answer


async def test_each_turn_has_its_own_limit_on_the_asks_beneath_it(user):
    user.configure(max_asks=3, max_depth=3)
    leaf = delegate(["say", "leaf"])
    fan_out = steps(delegate(leaf, leaf), leaf)
    async with user.stdio() as locum:
        first = await locum.ask(fan_out)
        second = await locum.follow(first, fan_out)
    for result in (first, second):
        assert result.answer.count("leaf") == 2
        assert result.answer.count("max_asks") == 1


async def test_a_sub_agents_turn_counts_towards_max_turns(user):
    user.configure(max_turns=1)
    async with user.stdio() as locum:
        assert "max_turns" in (await locum.ask(steps(delegate("echo")))).answer


async def test_past_max_turns_a_call_is_refused_until_a_turn_ends(user):
    user.configure(max_turns=1)
    async with user.stdio() as locum:
        running = await locum.ask(steps(["sleep", 60]), wait=0)
        assert (await locum.ask("hello")).error == "limit"
        await locum.stop(running)
        assert (await locum.ask("hello")).status == "done"


@pytest.mark.parametrize(
    ("tool", "arguments"), [("get_answer", {}), ("stop_agent", {}), ("ask_agent", {"prompt": "hello"})]
)
async def test_a_sub_agent_cannot_reach_a_conversation_that_it_did_not_start(shared, tool, arguments):
    other = await shared.ask(steps(["say", "private"]))
    result = await shared.ask(steps(["call", tool, {"conversation": other.conversation, **arguments}]))
    assert "error: unknown_conversation" in result.answer


async def test_a_sub_agent_can_read_what_it_started_in_an_earlier_turn(shared):
    first = await shared.ask(steps(delegate(["say", "mine"])))
    child = re.search(r"conversation: (\w+)", first.answer)[1]
    assert "mine" in (await shared.follow(first, steps(["call", "get_answer", {"conversation": child}]))).answer


async def test_a_sub_agents_set_model_affects_only_itself(shared):
    result = await shared.ask(steps(["call", "set_model", {"model": "large"}], delegate("report")))
    assert innermost(result)["model"] == "large"
    assert (await shared.ask(steps("report"))).report["model"] == "small"


async def test_a_sub_agent_is_offered_no_agent_that_is_not_isolated_or_keeps_tools_unless_it_is_nested(shared):
    [ask, *_] = (await shared.ask(steps("report"))).report["tools"]
    assert ask["inputSchema"]["properties"]["agent"]["enum"] == ["fake", "granted"]


@pytest.mark.parametrize(("agent", "status"), [("open", "failed"), ("keeps", "failed"), ("granted", "done")])
async def test_a_sub_agent_can_ask_only_the_agents_that_it_is_offered(shared, agent, status):
    result = await shared.ask(steps(delegate(["say", "hi"], agent=agent)))
    assert result.answer.startswith(f"status: {status}")


@pytest.mark.parametrize("more", [{"cwd": ".."}, {"access": "shell"}, {"files": ["../outside.txt"]}])
async def test_a_sub_agent_passes_on_no_more_than_it_has(shared, more):
    result = await shared.ask(steps(delegate("report", **more)), cwd="a", access="edit")
    assert "error: not_allowed" in result.answer


async def test_a_sub_agent_cannot_name_a_wider_folder_by_its_absolute_path(shared_user, shared):
    result = await shared.ask(steps(delegate("report", cwd=str(shared_user.project))), cwd="a", access="edit")
    assert "error: not_allowed" in result.answer


async def test_a_childs_changes_are_named_to_each_caller_from_the_folder_that_it_shared(shared):
    write = ["call", "write_file", {"path": "new.txt", "content": "x"}]
    result = await shared.ask(steps(delegate(write, cwd="b", access="edit")), cwd="a", access="edit")
    assert result.changed_files == ["b/new.txt"]
    assert "changed: b/new.txt" in result.head
    assert "changed: new.txt" in result.answer


async def test_a_childs_turn_ends_with_its_parents(shared):
    result = await shared.ask(steps(delegate(["sleep", 60], wait=0)))
    child = re.search(r"conversation: (\w+)", result.answer)[1]
    assert (await shared.call("get_answer", conversation=child, wait=0)).status == "stopped"


async def search_with_the_token_of(report):
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "search_files", "arguments": {}}}
    headers = report["headers"] | {"Accept": "application/json, text/event-stream"}
    async with httpx2.AsyncClient(trust_env=False) as http:
        return await http.post(report["url"], json=call, headers=headers)


async def test_a_token_works_only_in_its_own_turn(shared):
    report = (await shared.ask(steps("report"))).report
    assert "Your turn has ended" in (await search_with_the_token_of(report)).text


async def test_a_token_is_unknown_once_its_session_has_closed(user):
    user.configure(idle_timeout=1)
    async with user.stdio() as locum:
        report = (await locum.ask(steps("report"))).report
        await until(lambda: not locum.descendants())
        assert (await search_with_the_token_of(report)).status_code == 401


async def test_a_server_that_a_sub_agent_starts_offers_nothing(user):
    user.env["LOCUM_SUB_AGENT"] = "1"
    async with user.stdio() as locum:
        assert await locum.tools() == {}
        assert (await locum.ask("hello")).error == "not_allowed"
