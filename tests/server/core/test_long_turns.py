"""Turns that outlive calls, and stopping them."""

import re
from types import SimpleNamespace

import anyio
import pytest
from harness import delegate, steps, until

pytestmark = pytest.mark.anyio


@pytest.fixture(scope="module")
async def slow_turn(new_user, connect_as):
    """The results that a caller gets while a turn runs, and after it has ended."""
    user = new_user()
    gate = user.home / "gate"
    prompt = steps(["say", "A"], ["think", "hm"], ["wait_for", str(gate)], "report")
    async with connect_as(user) as locum:
        running = await locum.begin(prompt, "thinking")
        interrupting = await locum.follow(running, "again")
        gate.touch()
        done = await locum.get(running)
        again = await locum.get(running)
    return SimpleNamespace(running=running, interrupting=interrupting, done=done, again=again)


async def test_a_running_turn_says_how_to_collect_it(slow_turn):
    assert f'next: get_answer(conversation="{slow_turn.running.conversation}")' in slow_turn.running.head


async def test_a_running_turn_says_how_long_it_has_been_silent(slow_turn):
    assert re.search(r"silent for \d+ s", slow_turn.running.head)


async def test_a_running_turn_is_neither_an_answer_nor_an_error(slow_turn):
    assert slow_turn.running.answer == ""
    assert not slow_turn.running.is_error


async def test_a_conversation_with_a_running_turn_is_busy(slow_turn):
    assert slow_turn.interrupting.error == "busy"


async def test_a_turn_outlives_its_call_and_is_collected_later(slow_turn):
    assert slow_turn.done.status == "done"
    assert slow_turn.done.answer.startswith("A")
    assert slow_turn.done.answer.count("Task:") == 2


async def test_an_answer_can_be_collected_twice(slow_turn):
    assert slow_turn.again.text == slow_turn.done.text


async def test_progress_flows_while_a_call_waits(user, connect):
    gate = user.home / "gate"
    heard = []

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


@pytest.fixture(scope="module")
async def stopped(shared_user, shared):
    """The result of stopping a turn while its agent waits for another."""
    mark = shared_user.home / "child is running"
    parent = await shared.ask(steps(["say", "so far"], delegate(["touch", str(mark)], ["sleep", 60])), wait=0)
    await until(mark.exists)
    return await shared.stop(parent)


async def test_stopping_keeps_the_partial_answer(stopped):
    assert stopped.status == "stopped"
    assert not stopped.is_error
    assert stopped.answer.startswith("so far")


async def test_stopping_a_turn_stops_all_beneath_it(shared_user, stopped):
    tree = await shared_user.json("log", stopped.conversation)
    assert tree["children"][0]["status"] == "stopped"


async def test_a_stopped_conversation_goes_on(shared, stopped):
    assert len((await shared.follow(stopped, steps("report"))).report["history"]) == 2


@pytest.fixture(scope="module")
async def cancelled(new_user, connect_as):
    """Two turns, after the caller cancelled its ask_agent for one and its get_answer for the other."""
    user = new_user()
    mark = user.home / "running"
    async with connect_as(user) as locum:
        waited = await locum.begin(steps(["say", "x"], ["sleep", 60]), "answering")
        async with anyio.create_task_group() as calls:
            calls.start_soon(locum.get, waited)
            calls.start_soon(locum.ask, steps(["say", "so far"], ["touch", str(mark)], ["sleep", 60]))
            await until(mark.exists)
            calls.cancel_scope.cancel()
        newest = (await user.json("log"))[-1]
        asked = await locum.call("get_answer", conversation=newest["id"], wait=10)
        return SimpleNamespace(asked=asked, waited=await locum.get(waited, wait=0))


async def test_cancelling_an_ask_stops_its_turn(cancelled):
    assert cancelled.asked.status == "stopped"
    assert cancelled.asked.answer == "so far"


async def test_cancelling_a_wait_leaves_its_turn_running(cancelled):
    assert cancelled.waited.status == "running"


async def test_turn_timeout_ends_an_abandoned_turn_and_quotes_standard_error(user):
    assert (await user.run("ask", "have the audit done")).returncode == 0
    user.configure(turn_timeout=2)
    async with user.stdio() as locum:
        result = await locum.ask(steps(["say", "so far"], ["complain", "quota exhausted TOKEN"], "hang"))
    assert result.error == "timeout"
    assert result.answer == "so far"
    assert "quota exhausted Bearer [secret]" in result.head
