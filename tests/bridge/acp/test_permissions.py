"""Kept built-in tools, and answers to an agent's requests for permission."""

import json

import pytest
from harness import fake, steps

pytestmark = pytest.mark.anyio
OPTIONS = [{"optionId": f"id-{kind}", "kind": kind} for kind in ("allow_always", "reject_once", "allow_once")]


def keeping(*names):
    return {"fake": fake(config={"builtin_tools": {"only": list(names)}})}


def edit(path):
    return {"kind": "edit", "title": "An edit", "locations": [{"path": str(path)}]}


async def verdict(locum, call, options=OPTIONS, **arguments):
    request = ["request", "session/request_permission", {"toolCall": call, "options": options}]
    result = await locum.ask(steps(request), **arguments)
    outcome = json.loads(result.answer)["outcome"]
    assert ("refused:" in result.head) == (outcome.get("optionId") != "id-allow_once")
    return outcome.get("optionId", outcome["outcome"]).removeprefix("id-")


async def test_an_isolated_agent_is_approved_only_for_our_tools(user):
    async with user.stdio("--allow", "shell") as locum:
        assert await verdict(locum, {"title": "mcp__locum__read_file"}) == "allow_once"
        assert await verdict(locum, {"title": "mcp__locum__read_file"}, OPTIONS[:2]) == "reject_once"
        for call in (edit(user.project / "a"), {"kind": "execute", "title": "locum read_file"}, {}):
            assert await verdict(locum, call, access="shell") == "reject_once"
        assert await verdict(locum, {"kind": "execute"}, OPTIONS[::2]) == "cancelled"


async def test_without_isolation_access_decides_and_edits_stay_in_the_folder(user):
    user.configure(agents={"fake": fake(isolate=False)}, allow="shell")
    (user.project / "link").symlink_to(user.home)
    async with user.stdio() as locum:
        assert await verdict(locum, {"kind": "read"}) == "allow_once"
        assert await verdict(locum, edit("a")) == "reject_once"
        assert await verdict(locum, edit("a"), access="edit") == "allow_once"
        for call in (edit("../a"), edit("link/a"), {"kind": "edit"}, {"kind": "execute"}, {"kind": "other"}):
            assert await verdict(locum, call, access="edit") == "reject_once"
        assert await verdict(locum, {"kind": "execute"}, access="shell") == "allow_once"


async def test_kept_tools_are_offered_as_far_as_access_covers_them(user):
    user.configure(agents=keeping("look", "change"), allow="shell")
    async with user.stdio() as locum:
        reading = await locum.ask(steps("report"))
        editing = await locum.ask(steps("report"), access="edit")
        assert await verdict(locum, edit(user.project / "a")) == "reject_once"
        assert await verdict(locum, edit(user.project / "a"), access="edit") == "allow_once"
        assert await verdict(locum, edit("relative, so in the private directory"), access="edit") == "reject_once"
        assert await verdict(locum, {"kind": "execute"}, access="shell") == "reject_once"
    assert (reading.report["argv"][-1], editing.report["argv"][-1]) == ("--keep=none,look", "--keep=none,look,change")
    assert "withheld at access=read: change" in reading.head
    assert "absolute paths" in editing.report["history"][0]


async def test_a_file_left_in_the_private_directory_is_reported_and_moved(user):
    user.configure(agents=keeping("run", "type"), allow="shell")
    async with user.stdio() as locum:
        first = await locum.ask(steps(["touch", "AGENTS.md"], ["say", "done"]), access="shell")
        second = await locum.follow(first, "again")
    assert "wrote AGENTS.md in its private directory" in first.head
    assert "note:" not in second.head
    assert [path.relative_to(user.state).parts[0] for path in user.state.rglob("AGENTS.md")] == ["strays"]


@pytest.mark.parametrize(
    ("selection", "words"),
    [
        ({"only": ["lok"]}, "Choose from look, change"),
        ({"disable": ["run"]}, "run, type switch together"),
        ({"only": ["skill"]}, "the user's skills"),
        ({"only": [], "disable": []}, "either"),
    ],
)
async def test_a_bad_selection_is_rejected_with_the_right_names(user, selection, words):
    user.configure(agents={"fake": fake(config={"builtin_tools": selection})})
    done = await user.run("serve")
    assert done.returncode == 2
    assert words in done.stderr
