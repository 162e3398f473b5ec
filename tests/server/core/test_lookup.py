"""Finding a conversation whose id was lost."""

from contextlib import closing

import pytest
from harness import delegate, steps

from locum.bridge.errors import LocumError
from locum.server.core import lookup
from locum.server.core.caller import Caller
from locum.server.store.database import Store
from locum.server.store.records import Conversation, Outcome

pytestmark = pytest.mark.anyio


@pytest.fixture(scope="module")
async def asked(shared_user, shared):
    """Twelve conversations in the project, the last of which delegates, and then one in a folder beside it."""
    results = [await shared.ask(f"Question {number}\nand more") for number in range(10)]
    results.append(await shared.ask("With no folder", access="none"))
    results.append(await shared.ask(steps(delegate(["say", "child"]), ["call", "get_answer", {}])))
    beside = shared_user.home / "project-2"
    beside.mkdir()
    await shared_user.run("ask", "elsewhere", cwd=beside)
    return results


async def test_with_no_id_the_ten_newest_in_the_callers_roots_are_listed(shared, asked):
    listed = await shared.call("get_answer")
    assert [each["id"] for each in listed.conversations] == [each.conversation for each in asked[:1:-1]]


async def test_the_list_has_the_start_of_each_prompt(shared, asked):
    line = (await shared.call("get_answer")).answer.splitlines()[2]
    assert line.startswith(f"{asked[9].conversation} | fake | done | ")
    assert line.endswith(" ago | Question 9 and more")


async def test_a_sub_agent_is_listed_only_what_it_started(asked):
    assert asked[-1].answer.count(" | fake | done | ") == 1


async def test_last_is_the_newest_top_level_conversation_in_this_folder(shared_user, shared, asked):
    assert (await shared.call("get_answer", conversation="last")).conversation == asked[-1].conversation
    assert (await shared_user.json("log", "last"))["id"] == asked[-1].conversation


async def test_the_start_of_an_id_is_enough(shared, asked):
    assert (await shared.call("get_answer", conversation=asked[0].conversation[:8])).text == asked[0].text


async def test_a_start_that_several_ids_share_is_refused(tmp_path):
    with closing(Store(tmp_path)) as store:
        for name in ("cab1", "cab2"):
            conversation = Conversation("fake", None, "none", id=name)
            turn = await store.begin_turn(conversation, "hello", Outcome())
            await store.finish_turn(turn, conversation, Outcome(status="done"), steps=[], answer=b"")
        with pytest.raises(LocumError, match="cab1, cab2"):
            await lookup.find(store, Caller([], "none"), "cab")


async def test_a_client_needs_the_whole_id_of_another_projects_conversation(shared_user, shared, asked):
    other = (await shared_user.json("log"))[-1]
    assert other["prompt"] == "elsewhere"
    assert (await shared.call("get_answer", conversation=other["id"][:8])).error == "unknown_conversation"
    assert (await shared.call("get_answer", conversation=other["id"])).status == "done"
    assert (await shared_user.json("log", other["id"][:8]))["id"] == other["id"]
