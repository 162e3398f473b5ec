"""`locum log` and `locum forget`."""

import pytest
from harness import delegate, steps

pytestmark = pytest.mark.anyio


async def ask_with_a_child(user):
    """The ids of a new conversation, and of the one that its agent started."""
    (user.project / "a.txt").write_text("text")
    asked = await user.json("ask", steps(delegate(["call", "read_file", {"path": "a.txt"}], ["spend", 42])))
    [child] = (await user.json("log", asked["conversation"]))["children"]
    return asked["conversation"], child["id"]


@pytest.fixture(scope="module")
async def ids(shared_user):
    return await ask_with_a_child(shared_user)


async def test_the_log_is_a_tree_of_who_asked_whom(shared_user, ids):
    parent_id, child_id = ids
    _, parent, child = [line.split("\t") for line in (await shared_user.run("log")).stdout.splitlines()]
    assert parent[:3] == ["fake", parent_id, "small"]
    assert child[:2] == ["└─ fake", child_id]
    assert child[-2:] == ["42", "done"]


async def test_a_transcript_shows_the_tool_calls(shared_user, ids):
    _, child = ids
    assert 'read_file(path="a.txt") -> ok' in (await shared_user.run("log", child)).stdout


async def test_forget_deletes_a_conversation_and_those_beneath_it(user):
    parent, child = await ask_with_a_child(user)
    assert (await user.json("forget", parent))["forgotten"] == [parent, child]
    assert (await user.run("log", child)).returncode == 1
