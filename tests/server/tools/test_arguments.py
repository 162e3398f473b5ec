"""Arguments as models really write them."""

import pytest
from harness import steps

pytestmark = pytest.mark.anyio
OPTIONAL = ["agent", "model", "effort", "conversation", "cwd", "access", "files", "wait"]


@pytest.mark.parametrize("blank", [None, "", "null"])
async def test_a_blank_argument_counts_as_left_out(shared, blank):
    assert (await shared.ask(steps(["say", "hi"]), **dict.fromkeys(OPTIONAL, blank))).answer == "hi"


async def test_a_number_or_a_list_may_come_as_text_beside_an_argument_that_a_client_adds(shared_user, shared):
    (shared_user.project / "a.txt").write_text("attached text")
    result = await shared.ask(steps("report"), wait="30", files='["a.txt"]', wait_for_previous=True)
    assert "attached text" in result.report["blocks"][1]["text"]


@pytest.fixture(scope="module")
async def unused(new_user):
    """A server that is only ever given bad calls."""
    async with new_user().stdio() as locum:
        yield locum


@pytest.mark.parametrize(
    ("arguments", "kind", "words"),
    [
        ({}, "bad_input", "prompt"),
        ({"prompt": " "}, "bad_input", "empty"),
        ({"prompt": "x", "modle": "a"}, "bad_input", "modle"),
        ({"prompt": "x", "wait": -1}, "bad_input", "wait"),
        ({"prompt": "x", "access": "root"}, "bad_input", "'read'"),
        ({"prompt": "x", "agent": "nobody"}, "bad_input", "fake"),
        ({"prompt": "x", "agent": "goose"}, "not_installed", "locum install goose"),
        ({"prompt": "x", "conversation": "c0"}, "unknown_conversation", "leave it out"),
        ({"prompt": "x" * 10_000_001}, "limit", "10,000,000"),
    ],
)
async def test_a_bad_argument_is_refused_by_name_before_any_agent_starts(unused, arguments, kind, words):
    result = await unused.call("ask_agent", **arguments)
    assert result.is_error, result.text
    assert result.status == "failed"
    assert result.error == kind
    assert words in result.text
    assert not unused.descendants()


async def test_a_top_level_caller_has_no_folder_tools(unused):
    assert (await unused.call("read_file", path="x")).error == "bad_input"
    assert not unused.descendants()


async def test_the_word_null_can_be_searched_for(project):
    project.put({"a.js": "return null\n", "b.js": "return 1\n"})
    found = await project.call("search_files", pattern="null", glob="null")
    assert "return null" in found
    assert "b.js" not in found
