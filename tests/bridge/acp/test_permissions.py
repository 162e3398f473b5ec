"""Kept built-in tools, and answers to an agent's requests for permission."""

import json

import pytest
from harness import fake, steps

pytestmark = pytest.mark.anyio
ALLOW_ALWAYS, REJECT_ONCE, ALLOW_ONCE = (
    {"optionId": f"id-{kind}", "kind": kind} for kind in ("allow_always", "reject_once", "allow_once")
)
OUR_TOOL = {"title": "mcp__locum__read_file"}


def keeping(*names):
    return fake(config={"builtin_tools": {"only": list(names)}})


@pytest.fixture(scope="module")
def shared_user(shared_user):
    agents = {
        "isolated": fake(),
        "open": fake(isolate=False),
        "editor": keeping("look", "change"),
        "runner": keeping("run", "type"),
    }
    shared_user.configure(agents=agents, allow="shell")
    (shared_user.project / "link").symlink_to(shared_user.home)
    return shared_user


def edit(path):
    return {"kind": "edit", "title": "An edit", "locations": [{"path": str(path)}]}


async def verdict(locum, call, options=(ALLOW_ALWAYS, REJECT_ONCE, ALLOW_ONCE), **arguments):
    """The kind of the option that Locum picks, or `cancelled`. The header must name every refusal."""
    request = ["request", "session/request_permission", {"toolCall": call, "options": options}]
    result = await locum.ask(steps(request), **arguments)
    outcome = json.loads(result.answer)["outcome"]
    picked = outcome.get("optionId", outcome["outcome"]).removeprefix("id-")
    if picked == "allow_once":
        assert "refused:" not in result.head
    else:
        assert "refused:" in result.head
    return picked


async def test_an_isolated_agent_is_approved_for_our_tools(shared):
    assert await verdict(shared, OUR_TOOL) == "allow_once"


async def test_nothing_is_approved_for_always(shared):
    assert await verdict(shared, OUR_TOOL, [ALLOW_ALWAYS, REJECT_ONCE]) == "reject_once"


@pytest.mark.parametrize("call", [{"kind": "execute", "title": "locum read_file"}, {}])
async def test_an_isolated_agent_is_refused_any_other_tool(shared, call):
    assert await verdict(shared, call, access="shell") == "reject_once"


async def test_an_isolated_agent_is_refused_its_own_edit_of_the_folder(shared_user, shared):
    assert await verdict(shared, edit(shared_user.project / "a"), access="shell") == "reject_once"


async def test_a_request_with_no_way_to_refuse_is_cancelled(shared):
    assert await verdict(shared, {"kind": "execute"}, [ALLOW_ALWAYS, ALLOW_ONCE]) == "cancelled"


@pytest.mark.parametrize(
    ("call", "access", "expected"),
    [
        ({"kind": "read"}, None, "allow_once"),
        (edit("a"), None, "reject_once"),
        (edit("a"), "edit", "allow_once"),
        ({"kind": "execute"}, "edit", "reject_once"),
        ({"kind": "other"}, "edit", "reject_once"),
        ({"kind": "execute"}, "shell", "allow_once"),
    ],
)
async def test_without_isolation_access_decides(shared, call, access, expected):
    assert await verdict(shared, call, agent="open", access=access) == expected


@pytest.mark.parametrize("call", [edit("../a"), edit("link/a"), {"kind": "edit"}])
async def test_without_isolation_edits_stay_in_the_folder(shared, call):
    assert await verdict(shared, call, agent="open", access="edit") == "reject_once"


async def test_a_kept_tool_above_the_access_is_withheld_and_named(shared):
    result = await shared.ask(steps("report"), agent="editor")
    assert result.report["argv"][-1] == "--keep=none,look"
    assert "withheld at access=read: change" in result.head


async def test_a_kept_tool_is_offered_where_the_access_covers_it(shared):
    result = await shared.ask(steps("report"), agent="editor", access="edit")
    assert result.report["argv"][-1] == "--keep=none,look,change"


async def test_an_agent_with_kept_tools_is_told_to_use_absolute_paths(shared):
    result = await shared.ask(steps("report"), agent="editor", access="edit")
    assert "absolute paths" in result.report["history"][0]


@pytest.mark.parametrize(("access", "expected"), [(None, "reject_once"), ("edit", "allow_once")])
async def test_a_kept_tool_edits_the_folder_only_with_edit_access(shared_user, shared, access, expected):
    assert await verdict(shared, edit(shared_user.project / "a"), agent="editor", access=access) == expected


async def test_a_kept_tool_may_not_edit_the_private_directory(shared):
    assert await verdict(shared, edit("a relative path"), agent="editor", access="edit") == "reject_once"


async def test_a_kind_of_tool_that_was_not_kept_is_refused_whatever_the_access(shared):
    assert await verdict(shared, {"kind": "execute"}, agent="editor", access="shell") == "reject_once"


async def test_a_file_left_in_the_private_directory_is_reported_once_and_moved(shared_user, shared):
    first = await shared.ask(steps(["touch", "AGENTS.md"], ["say", "done"]), agent="runner", access="shell")
    second = await shared.follow(first, "again")
    assert "wrote AGENTS.md in its private directory" in first.head
    assert "note:" not in second.head
    [moved] = shared_user.state.rglob("AGENTS.md")
    assert moved.is_relative_to(shared_user.state / "strays")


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
