"""`from locum import Locum`, run in a made-up user's own Python process."""

import json
import sys
import textwrap

import pytest
from harness import steps

pytestmark = pytest.mark.anyio
WRITE = steps(["call", "write_file", {"path": "new.txt", "content": "x"}])


async def evaluate(user, body, options=""):
    """What `body` returns, as the body of a function that has an open `locum`."""
    program = f"""
import asyncio, dataclasses, json
from locum import Locum, LocumError

async def body(locum):
{textwrap.indent(textwrap.dedent(body), "    ")}

async def main():
    try:
        async with Locum.open({options}) as locum:
            return await body(locum)
    except LocumError as error:
        return vars(error)

print(json.dumps(asyncio.run(main()), default=dataclasses.asdict))
"""
    user.command = [sys.executable, "-W", "error", "-c", program]
    done = await user.run()
    assert done.stderr == ""
    return json.loads(done.stdout)


async def test_an_answer_is_whole_however_long(user):
    result = await evaluate(user, f"return await locum.ask({steps(['say', 'word ', 20_000])!r})")
    assert result["status"] == "done"
    assert result["text"] == "word " * 20_000


async def test_a_conversation_goes_on_by_its_id(user):
    body = f"""
        first = await locum.ask("Remember the walrus.")
        return await locum.ask({steps("report")!r}, conversation=first.conversation)
    """
    assert "walrus" in (await evaluate(user, body))["text"]


async def test_a_failed_turn_raises_with_its_kind_and_its_partial_answer(user):
    error = await evaluate(user, f"await locum.ask({steps(['say', 'so far'], ['error', {'code': 429}])!r})")
    assert error["kind"] == "rate_limited"
    assert error["partial_answer"] == "so far"
    assert error["conversation"].startswith("c")


async def test_a_bad_argument_raises_bad_input(user):
    assert (await evaluate(user, "await locum.ask('hello', access='root')"))["kind"] == "bad_input"


async def test_the_settings_cap_access(user):
    assert (await evaluate(user, f"await locum.ask({WRITE!r}, access='edit')"))["kind"] == "not_allowed"


async def test_a_program_can_name_its_own_roots_and_cap(user):
    (user.home / "other").mkdir()
    await evaluate(user, f"await locum.ask({WRITE!r}, access='edit')", "roots=['../other'], allow='edit'")
    assert (user.home / "other/new.txt").read_text() == "x"


async def test_cancelling_an_ask_stops_its_turn(user):
    mark = user.home / "running"
    body = f"""
        import os
        task = asyncio.create_task(locum.ask({steps(["touch", str(mark)], ["sleep", 60])!r}))
        while not os.path.exists({str(mark)!r}):
            await asyncio.sleep(0.01)
        task.cancel()
        await asyncio.wait([task])
    """
    command = user.command
    await evaluate(user, body)
    user.command = command
    [tree] = await user.json("log")
    assert "cancelled" in (await user.json("log", tree["id"]))["turns"][0]["cause"]


async def test_a_conversation_goes_on_at_once_after_a_cancelled_ask(user):
    mark = user.home / "running"
    body = f"""
        import os
        conversation = (await locum.ask("hello")).conversation
        task = asyncio.create_task(locum.ask({steps(["touch", str(mark)], ["pause", 1])!r}, conversation=conversation))
        while not os.path.exists({str(mark)!r}):
            await asyncio.sleep(0.01)
        task.cancel()
        await asyncio.wait([task])
        return await locum.ask({steps(["say", "again"])!r}, conversation=conversation)
    """
    assert (await evaluate(user, body)).get("text") == "again"


async def test_wait_is_the_turns_time_limit(user):
    body = f"await locum.ask('hello'); await locum.ask({steps(['sleep', 60])!r}, wait=0.5)"
    assert (await evaluate(user, body))["kind"] == "timeout"


async def test_models_are_listed(user):
    assert await evaluate(user, "return [m.id for m in (await locum.list_models('fake')).models]") == ["small", "large"]


async def test_one_path_in_place_of_a_list_is_not_read_as_its_characters(user):
    (user.project / "a.txt").write_text("text")
    body = f"return await locum.ask({steps(['call', 'read_file', {'path': 'a.txt'}])!r}, files='a.txt')"
    assert "text" in (await evaluate(user, body, f"roots={str(user.project)!r}"))["text"]


async def test_a_closed_locum_says_so(user):
    body = """
        async with Locum.open() as closed:
            pass
        await closed.diff("last")
    """
    assert "closed" in (await evaluate(user, body))["cause"]
