"""Sub-agents as callers: depth, limits, and what each may see and pass on."""

import json
import re

import httpx2
import pytest
from harness import delegate, fake, steps, until

pytestmark = pytest.mark.anyio


def innermost(result):
    return json.loads(result.answer[result.answer.index("{") :])


async def test_an_agent_at_the_depth_limit_has_no_delegation_tools(connect):
    async with connect() as locum:
        second = innermost(await locum.ask(steps(delegate("report"))))
        forced = await locum.ask(steps(delegate(delegate(["say", "too deep"]))))
    assert [tool["name"] for tool in second["tools"]] == ["read_file", "search_files"]
    assert "max_depth" in forced.answer
    assert "too deep" not in forced.answer


async def test_asks_beneath_one_turn_are_limited_and_the_next_turn_starts_afresh(user):
    user.configure(max_asks=3, max_depth=3)
    fan_out = steps(delegate(delegate(["say", "leaf"]), delegate(["say", "leaf"])), delegate(["say", "leaf"]))
    async with user.stdio() as locum:
        first = await locum.ask(fan_out)
        second = await locum.follow(first, fan_out)
    for result in (first, second):
        assert (result.answer.count("leaf"), result.answer.count("max_asks")) == (2, 1)


async def test_past_max_turns_a_call_is_refused_not_queued(user):
    user.configure(max_turns=1)
    async with user.stdio() as locum:
        assert "max_turns" in (await locum.ask(steps(delegate("echo")))).answer
        running = await locum.ask(steps(["sleep", 60]), wait=0)
        assert (await locum.ask("hello")).error == "limit"
        await locum.call("stop_agent", conversation=running.conversation)
        assert (await locum.ask("hello")).status == "done"


async def test_a_sub_agent_sees_only_what_it_started(locum):
    other = (await locum.ask(steps(["say", "private"]))).conversation
    prying = [["call", tool, {"conversation": other}] for tool in ("get_answer", "stop_agent")]
    result = await locum.ask(steps(*prying, delegate("report", conversation=other), delegate(["say", "mine"])))
    assert result.answer.count("unknown_conversation") == 3
    mine = re.findall(r"conversation: (c\w{10})\n", result.answer)[-1]
    assert "mine" in (await locum.follow(result, steps(["call", "get_answer", {"conversation": mine}]))).answer


async def test_a_sub_agents_set_model_affects_only_itself(locum):
    result = await locum.ask(steps(["call", "set_model", {"model": "large"}], delegate("report")))
    assert innermost(result)["model"] == "large"
    assert (await locum.ask(steps("report"))).report["model"] == "small"


async def test_an_agent_that_is_not_isolated_or_keeps_tools_is_not_for_sub_agents(user):
    keeps = {"builtin_tools": {"only": ["look"]}}
    agents = {
        "open": fake(isolate=False),
        "keeps": fake(config=keeps),
        "granted": fake(config=keeps | {"nested": True}),
    }
    user.configure(agents={"fake": fake()} | agents)
    async with user.stdio() as locum:
        [ask, *_] = (await locum.ask(steps("report"))).report["tools"]
        result = await locum.ask(steps(*(delegate(["say", "hi"], agent=name) for name in agents)))
    assert ask["inputSchema"]["properties"]["agent"]["enum"] == ["fake", "granted"]
    assert re.findall(r"status: (\w+)", result.answer) == ["failed", "failed", "done"]


async def test_a_sub_agent_passes_on_no_more_than_it_has(user):
    (user.project / "a/b").mkdir(parents=True)
    (user.project / "outside.txt").write_text("not for you")
    write = ["call", "write_file", {"path": "new.txt", "content": "x"}]
    async with user.stdio("--allow", "shell") as locum:
        for more in ({"cwd": ".."}, {"cwd": str(user.project)}, {"access": "shell"}, {"files": ["../outside.txt"]}):
            result = await locum.ask(steps(delegate("report", **more)), cwd="a", access="edit")
            assert "error: not_allowed" in result.answer
        result = await locum.ask(steps(delegate(write, cwd="b", access="edit")), cwd="a", access="edit")
    assert result.changed_files == ["b/new.txt"]
    assert "changed: b/new.txt" in result.head
    assert "changed: new.txt" in result.answer


async def test_a_childs_turn_ends_with_its_parents(locum):
    result = await locum.ask(steps(delegate(["sleep", 60], wait=0)))
    child = re.search(r"conversation: (\w+)", result.answer)[1]
    assert (await locum.call("get_answer", conversation=child, wait=0)).status == "stopped"


async def test_a_token_works_only_in_its_own_turn_and_dies_with_its_session(user):
    user.configure(idle_timeout=2)
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "search_files", "arguments": {}}}
    async with user.stdio() as locum, httpx2.AsyncClient(trust_env=False) as http:
        report = (await locum.ask(steps("report"))).report
        headers = report["headers"] | {"Accept": "application/json, text/event-stream"}
        assert "Your turn has ended" in (await http.post(report["url"], json=call, headers=headers)).text
        await until(lambda: not locum.descendants())
        assert (await http.post(report["url"], json=call, headers=headers)).status_code == 401


async def test_a_server_that_a_sub_agent_starts_offers_nothing(user):
    user.env["LOCUM_SUB_AGENT"] = "1"
    async with user.stdio() as locum:
        assert await locum.tools() == {}
        assert (await locum.ask("hello")).error == "not_allowed"
