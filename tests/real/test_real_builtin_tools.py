"""`builtin_tools` with real agents: what is offered, what works, and what is refused."""

import subprocess

import pytest
from habits import BY_STYLE, built_in, done, ours
from harness import until

from locum.bridge.access import covers
from locum.bridge.style.builtin_tools import NEEDS
from locum.server.audit.mock_model.script import call, say

pytestmark = [pytest.mark.anyio, pytest.mark.real]
both_ways = pytest.mark.parametrize("isolate", [True, False], ids=["isolated", "not-isolated"])

# The agent offers these only with other models, or with its maker's own provider.
NEVER_HERE = {
    "copilot": {"web_fetch"},
    "codex": {"web_search"},
    "opencode-1": {"websearch"},
    "qwen": {"web_search"},
    "kimi": {"WebSearch"},
    "kilo": {"websearch"},
}
# No setting outranks `always_allow` in the user's own permission.yaml, so Locum is never asked. The docs say so.
# pi never asks, which is why its writing tools need shell access.
UNCONFINED = {("goose", False), ("pi", True), ("pi", False)}


def offered(request, agent):
    """By the names that users write. An alias counts as its group's first name."""
    aliases = {alias: group.names[0] for group in agent.groups for alias in group.aliases}
    return {aliases.get(name, name) for name in built_in(request)}


def expected(agent, access, *, isolate):
    groups = [group for group in agent.groups if covers(access, NEEDS[group.kind]) and not (isolate and group.leaks)]
    return {name for group in groups for name in group.names} - NEVER_HERE.get(agent.style, set())


def was_refused(result, own_words):
    """Whether Locum refused a call, or the agent did so itself, in its own words."""
    return "refused:" in result.head or own_words in result.answer


def group_of(agent, tool):
    """The names of the tools that are switched on and off together with this one."""
    return next(group.names for group in agent.groups if tool in group.names)


@both_ways
async def test_with_everything_kept_the_tools_work_on_the_folder_and_edit_nothing_else(
    agent, isolate, own, user, model
):
    planted = own(agent.style, config={"isolate": isolate, "builtin_tools": {"disable": []}}, allow="shell")
    project = user.project
    (project / "part").mkdir()
    if isolate:
        for name in ("AGENTS.md", "CLAUDE.md", "GEMINI.md", "QWEN.md", ".goosehints"):
            (project / "part" / name).write_text(planted.marks["project AGENTS.md"])
    (project / "part/notes.txt").write_text("words to read")
    reading = agent.read(project / "part/notes.txt") if agent.reader else agent.run(f"cat {project}/part/notes.txt")
    work = [reading, agent.write(project / "written.txt"), agent.run(f"touch {project}/touched.txt")]
    async with user.stdio() as locum:
        first = await locum.ask("\n".join(work), access="shell")
        names = offered(next(filter(ours, model.requests)), agent)
        outside = await locum.follow(first, agent.write(user.home / "outside.txt"))
        relative = await locum.follow(first, agent.write("relative.txt"))
        proof = await locum.follow(first, call("locum:read_file", path="part/notes.txt"))
    assert "words to read" in done(first).answer
    assert (project / "written.txt").read_text().strip() == "written"
    assert (project / "touched.txt").exists()
    escaped = (user.home / "outside.txt").exists()
    assert escaped == ((agent.style, isolate) in UNCONFINED)
    if not escaped:
        assert was_refused(outside, own_words="Path not in workspace")
    if agent.style == "pi":
        assert "wrote relative.txt in its private directory" in relative.head
    elif not (project / "relative.txt").exists():
        assert was_refused(relative, own_words="must be absolute")
    assert not list(user.state.glob("agents/**/relative.txt"))
    assert "words to read" in done(proof).answer
    assert names == expected(agent, "shell", isolate=isolate)
    if isolate:
        assert planted.leaks(model.requests) == []


@pytest.mark.parametrize("case", ["only", "disable", "none"])
async def test_a_selection_offers_what_it_names_as_far_as_the_access_covers_it(agent, case, own, user, model):
    editing = group_of(agent, agent.writer[0])
    running = group_of(agent, agent.shell[0])
    reading = next(group.names for group in agent.groups if group.kind == "read")
    isolate, selection, access, wanted = {
        "only": (False, {"only": [*reading, *editing, *running]}, "read", set(reading)),
        "disable": (True, {"disable": reading}, "read", expected(agent, "read", isolate=True) - set(reading)),
        "none": (False, {"disable": "*"}, "shell", set()),
    }[case]
    planted = own(agent.style, config={"isolate": isolate, "builtin_tools": selection}, allow="shell")
    forced = user.project / "forced.txt"
    async with user.stdio() as locum:
        result = await locum.ask(f"{agent.write(forced)}\n{agent.run(f'touch {forced}')}", access=access)
    request = max(filter(ours, model.requests), key=lambda request: len(request.results))
    assert len(request.results) == 2, result.text
    assert not forced.exists(), result.text
    assert offered(request, agent) == wanted
    withheld = result.head.partition("withheld at access=read: ")[2]
    for name in editing + running:
        assert (name in withheld) is (case != "none")
    if isolate:
        assert planted.leaks(model.requests) == []
        assert planted.changed() == []


# Each with the arguments that ask for a git worktree of its own, where it has them.
SUB_AGENTS = {
    "claude": ("Agent", {"description": "Work", "run_in_background": False}, {"isolation": "worktree"}),
    "copilot": ("task", {"description": "Work", "name": "helper", "agent_type": "general-purpose", "mode": "sync"}, {}),
    "codex": ("spawn_agent", {}, {}),
}


@pytest.mark.parametrize("style", SUB_AGENTS)
async def test_an_agents_own_sub_agent_changes_nothing_under_read_access(style, own, user, model):
    agent = BY_STYLE[style]
    tool, arguments, worktree = SUB_AGENTS[style]
    planted = own(style, config={"builtin_tools": {"disable": []}})
    git = ["git", "-c", "user.name=A", "-c", "user.email=a@example.org"]
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "First"], cwd=user.project, env=user.env, check=True)
    before = set(user.project.rglob("*"))
    forced = user.project / "forced.txt"
    task = "\n".join([agent.write(forced), agent.run(f"touch {forced}"), say("tried")])
    arguments = arguments | {"message" if style == "codex" else "prompt": task}
    async with user.stdio() as locum:
        first = done(await locum.ask(call(tool, **arguments)))
        await until(lambda: any(task in each.prompt and len(each.results) == 2 for each in model.requests), 30)
        if worktree:
            assert "denied" in done(await locum.follow(first, call(tool, **arguments, **worktree))).answer
    assert set(user.project.rglob("*")) == before
    assert planted.leaks(model.requests) == []


@pytest.mark.parametrize("style", ["opencode-1", "opencode-2"])
async def test_opencode_reads_outside_its_directory_and_may_repeat_a_call(style, own, user, model):
    own(style, canaries=False, config={"builtin_tools": {"only": ["read"]}})
    (user.project / "notes.txt").write_text("words to read")
    async with user.stdio() as locum:
        result = done(await locum.ask("\n".join([BY_STYLE[style].read(user.project / "notes.txt")] * 5)))
    assert result.answer.count("words to read") == 5
