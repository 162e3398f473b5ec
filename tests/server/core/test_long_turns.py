"""Turns that outlive calls, long answers, and stopping."""

import re

import anyio
import pytest
from harness import delegate, steps, until

pytestmark = pytest.mark.anyio


async def test_a_turn_outlives_its_call_and_is_collected_later(user, connect):
    gate = user.home / "gate"
    async with connect() as locum:
        running = await locum.begin(steps(["say", "A"], ["think", "hm"], ["wait_for", str(gate)], "report"), "thinking")
        assert f'next: get_answer(conversation="{running.conversation}")' in running.head
        assert re.search(r"silent for \d+ s", running.head)
        assert (running.answer, running.is_error) == ("", False)
        assert (await locum.follow(running, "again")).error == "busy"
        gate.touch()
        done = await locum.get(running)
        assert (await locum.get(running)).text == done.text
    assert (done.status, done.answer[0], done.answer.count("Task:")) == ("done", "A", 2)


async def test_progress_flows_while_a_call_waits(user, connect):
    gate, heard = user.home / "gate", []

    async def hear(_progress, _total, message):
        heard.append(message)
        if "thinking" in message:
            gate.touch()

    async with connect() as locum:
        prompt = steps(["think", "hm"], ["wait_for", str(gate)], ["say", "ok"])
        result = await locum.client.call_tool("ask_agent", {"prompt": prompt}, progress_callback=hear)
    assert result.meta["locum"]["status"] == "done"
    assert heard[-1].startswith("fake: thinking")


async def test_a_serial_client_can_fan_out(user, locum):
    gates = [str(user.home / name) for name in "abc"]
    prompts = [steps(["touch", gate], *(["wait_for", each] for each in gates), ["say", gate]) for gate in gates]
    started = [await locum.ask(prompt, wait=0) for prompt in prompts]
    assert [(await locum.get(each)).answer for each in started] == gates


async def test_the_pages_of_a_long_answer_join_to_the_exact_text(locum):
    piece = "añ😀\r\n \n\n" + "x" * 40
    first = await locum.ask(steps(["think", "t", 1_000_000], ["say", piece, 1000, 5]))
    assert len(first.answer.encode()) <= 18_000
    assert f"offset={first.next_offset})" in first.head
    assert (await locum.follow(first, "a typo", model="lrage")).error == "unknown_model"
    assert await locum.whole(first) == piece * 5000
    for offset in (2, 10**9):
        assert (await locum.get(first, offset=offset)).error == "bad_input"


async def test_a_ten_megabyte_answer_arrives_whole(user):
    user.configure(page_bytes=3_000_000)
    async with user.stdio() as locum:
        assert await locum.whole(await locum.ask(steps(["say", "0123456789", 1_000_000]))) == "0123456789" * 1_000_000


async def test_stopping_keeps_the_partial_answer_and_stops_all_beneath(user, locum):
    mark = user.home / "child is running"
    parent = await locum.ask(steps(["say", "so far"], delegate(["touch", str(mark)], ["sleep", 60])), wait=0)
    await until(mark.exists)
    stopped = await locum.call("stop_agent", conversation=parent.conversation)
    assert (stopped.status, stopped.is_error) == ("stopped", False)
    assert stopped.answer.startswith("so far")
    [tree] = await user.json("log")
    assert tree["children"][0]["status"] == "stopped"
    assert len((await locum.follow(parent, steps("report"))).report["history"]) == 2


async def test_cancelling_the_call_stops_the_turn_but_cancelling_a_wait_does_not(user, connect):
    mark = user.home / "running"
    async with connect() as locum:
        waited = await locum.begin(steps(["say", "x"], ["sleep", 60]), "answering")
        async with anyio.create_task_group() as calls:
            calls.start_soon(locum.get, waited)
            calls.start_soon(locum.ask, steps(["say", "so far"], ["touch", str(mark)], ["sleep", 60]))
            await until(mark.exists)
            calls.cancel_scope.cancel()
        cancelled = await locum.call("get_answer", conversation=(await user.json("log"))[-1]["id"], wait=10)
        assert (cancelled.status, cancelled.answer) == ("stopped", "so far")
        assert (await locum.get(waited, wait=0)).status == "running"


async def test_turn_timeout_ends_an_abandoned_turn_and_quotes_standard_error(user):
    assert (await user.run("ask", "have the audit done")).returncode == 0
    user.configure(turn_timeout=2)
    async with user.stdio() as locum:
        result = await locum.ask(steps(["say", "so far"], ["complain", "quota exhausted TOKEN"], "hang"))
    assert (result.error, result.answer) == ("timeout", "so far")
    assert "quota exhausted Bearer [secret]" in result.head
