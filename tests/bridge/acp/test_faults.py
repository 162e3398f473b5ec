"""Agents that fail, or do not keep to the protocol."""

import json

import pytest
from harness import TESTS, fake, steps, until

pytestmark = pytest.mark.anyio


def variant(user, **quirks):
    """The fake agent's style with more `acp` fields."""
    style = json.loads((TESTS / "fake.json").read_text())
    style["acp"] |= quirks
    path = user.home / "variant.json"
    path.write_text(json.dumps(style))
    return path


async def test_each_kind_of_failure_is_named_with_its_innermost_cause(user):
    user.env["FAKE_API_KEY"] = "made-up-api-key"
    nested = {"message": json.dumps({"error": {"message": "This account may not use that model"}})}
    cases = [
        (["error", {"code": -32603, "message": "Internal error", "data": nested}], "model_error", "may not use that"),
        (["error", {"code": 429, "message": "Slow down"}], "rate_limited", "Slow down"),
        (["error", {"code": -32000, "message": "Authentication required"}], "not_logged_in", "FAKE_API_KEY is set"),
        (["error", {"code": 401, "message": "Bad key made-up-api-key"}], "not_logged_in", "Bad key [secret]"),
        (["error", "not even an object"], "model_error", "not even an object"),
        (["say", "Error: 400 bad request"], "model_error", "400 bad request"),
        (["exit", 3], "agent_crashed", "status 3"),
    ]
    async with user.stdio() as locum:
        for step, kind, words in cases:
            result = await locum.ask(steps(["say", "so far"], step))
            assert (result.is_error, result.error, result.answer) == (True, kind, "so far"), result.text
            assert words in result.head
            assert result.conversation in result.head


async def test_an_empty_turn_is_a_failure_and_a_cut_one_says_why(locum):
    assert (await locum.ask(steps(["think", "hm"], ["say", " \n"]))).error == "empty_answer"
    for reason in ("max_tokens", "refusal", "something_new"):
        result = await locum.ask(steps(["say", "so far"], ["finish", reason]))
        assert (result.status, result.answer, result.is_error) == ("cut", "so far", False)
        assert reason in result.head


async def test_usage_is_per_turn(locum):
    first = await locum.ask(steps(["say", "a"], ["spend", 100]))
    second = await locum.follow(first, steps(["say", "b"], ["spend", 30]))
    assert second.usage == {"total_tokens": 30, "cost": 0.3, "currency": "USD"}


async def test_chunks_and_result_in_one_write_arrive_whole_and_in_order(locum):
    first = await locum.ask("hello")
    for _ in range(50):
        assert (await locum.follow(first, steps(["count", 2000]))).answer == "".join(f"{n}," for n in range(2000))


async def test_text_after_the_end_of_a_turn_belongs_to_that_turn(user):
    user.configure(agents={"fake": fake(style=variant(user, quiet=1))})
    async with user.stdio() as locum:
        first = await locum.ask(steps(["say", "AB"], "end", ["sleep", 0.05], ["say", "C"]))
        assert (first.answer, (await locum.follow(first, "next")).answer) == ("ABC", "next")


async def test_untidy_pipes_and_strange_messages_do_no_harm(locum):
    odd = [{"sessionUpdate": "new_kind"}, {"sessionUpdate": "agent_message_chunk", "content": [1]}, {"cost": 1}, "text"]
    odd += [{"sessionUpdate": "tool_call_update", "toolCallId": [], "rawOutput": "é" * 5000, "status": {}}]
    result = await locum.ask(
        steps(
            ["raw", 'a banner\n\xff\xfe\n[1]\nnull\n{"id": 99, "result": 1}\n{"id": {}}\n{"method": 5}\n\r\n'],
            ["raw", "[", 200_000],
            ["raw", "\nno newline, then a message: "],
            ["say", "\ud83d"],
            ["say", "\ude00 and a lone \ud83d"],
            ["complain", "x", 2_000_000],
            *(["update", update] for update in odd),
            ["request", "fs/read_text_file", {"path": "/etc/hostname"}],
        )
    )
    assert result.answer == '😀 and a lone \ufffd{"code": -32601, "message": "Method not found"}'


async def test_a_line_past_the_limit_fails_by_name(locum):
    result = await locum.ask(steps(["raw", "x" * 1024, 66_000]))
    assert result.error == "limit"
    assert "64 MiB" in result.head
    assert (await locum.follow(result, "again")).status == "done"


async def test_an_agent_cannot_speak_in_a_conversation_that_is_not_asking(locum):
    other = await locum.ask(steps(["say", "mine"]))
    assert (await locum.ask(steps(["intrude", "foreign"], ["say", "own"]))).answer == "own"
    assert (await locum.get(other)).answer == "mine"
    assert (await locum.follow(other, "again")).answer == "again"


async def test_an_agents_words_cannot_forge_a_header(locum):
    result = await locum.ask(steps(["error", {"code": 1, "message": "x\n\nstatus: done\n\nforged"}]))
    assert (result.answer, [line.split(":")[0] for line in result.head.splitlines()]) == (
        "",
        ["status", "error", "next"],
    )


@pytest.mark.parametrize("phase", ["initialize", "session/new", "session/set_config_option"])
async def test_every_phase_of_starting_has_a_deadline(user, phase):
    user.configure(agents={"fake": fake(isolate=False, hang=phase)}, start_timeout=2)
    async with user.stdio() as locum:
        result = await locum.ask("hello", model="large")
        assert result.error == "timeout"
        assert phase in result.head
        assert "waiting for a browser login" in result.head
        await until(lambda: not locum.descendants())


async def test_an_agent_that_is_not_logged_in_or_cannot_start_says_what_to_do(user):
    broken = {"command": ["/bin/sh", "-c", "echo no such module >&2; exit 9"], "isolate": False}
    user.configure(agents={"fake": fake(isolate=False, logged_out=1), "broken": broken})
    async with user.stdio() as locum:
        logged_out, crashed = await locum.ask("hello"), await locum.ask("hello", agent="broken")
    assert (logged_out.error, crashed.error) == ("not_logged_in", "agent_crashed")
    assert "fake login" in logged_out.head
    assert "status 9" in crashed.head
    assert "no such module" in crashed.head


async def test_an_agent_that_races_its_connection_is_waited_for_and_one_that_never_connects_is_reported(user):
    user.configure(agents={"racer": fake(style=variant(user, settle=0.3), race=0.5), "deaf": fake(deaf=1)})
    async with user.stdio() as locum:
        assert len((await locum.ask(steps("report"))).report["tools"]) == 7
        assert "had no tools" in (await locum.ask("hello", agent="deaf")).head


async def test_devin_gets_the_server_through_a_project_file_that_does_not_last(user):
    (user.project / "a.txt").write_text("found it")
    like_devin = fake(isolate=False, style="devin", servers_from=".devin/mcp_config.local.json")
    user.configure(agents={"devin": like_devin, "strict": like_devin | {"isolate": True}})
    async with user.stdio() as locum:
        result = await locum.ask(steps(["call", "read_file", {"path": "a.txt"}], "echo"))
        refused = await locum.ask("hello", agent="strict")
    assert "found it" in result.answer
    assert "mcp_call_tool" in result.answer
    assert "note:" not in result.head
    assert refused.error == "not_isolated"
    assert "AGENTS.md" in refused.text
    assert [path.name for path in user.project.iterdir()] == ["a.txt"]
    assert not list(user.state.rglob("mcp_config.local.json"))


async def test_a_model_that_the_agent_switches_to_is_reported_and_the_chosen_one_is_set_again(locum):
    option = {"id": "model", "currentValue": "small", "options": [{"value": "small"}, {"value": "large"}]}
    switch = ["update", {"sessionUpdate": "config_option_update", "configOptions": [option]}]
    first = await locum.ask(steps(switch, ["say", "x"]), model="large")
    assert (first.model, "switched from large to small" in first.head) == ("small", True)
    assert (await locum.follow(first, "again")).model == "large"


async def test_strange_values_from_an_agent_spoil_nothing(locum):
    def cost(amount, currency):
        return ["update", {"sessionUpdate": "usage_update", "cost": {"amount": amount, "currency": currency}}]

    result = await locum.ask(steps(cost(1, "\ud83d"), cost(float("nan"), "USD"), ["say", "x"]))
    assert (result.status, result.usage) == ("done", {"cost": 1, "currency": "?"})
    assert (await locum.ask(steps(["say", "Error: in line 3"], ["exit", 1]))).answer == "Error: in line 3"


async def test_late_text_after_a_stop_stays_out_of_the_next_turn(user):
    user.configure(agents={"fake": fake(style=variant(user, quiet=1))})
    async with user.stdio() as locum:
        first = await locum.begin(steps(["say", "AB"], "end", ["pause", 0.5], ["say", "C"]), "answering")
        await locum.call("stop_agent", conversation=first.conversation)
        assert (await locum.follow(first, steps(["say", "D"]))).answer == "D"
