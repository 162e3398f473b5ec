"""What the first prompt says of the folder."""

import psutil
import pytest
from harness import fake, steps, until

from locum.server.folder.overview import overview

pytestmark = pytest.mark.anyio


async def told(project, instructions="mention"):
    return "\n".join(await overview(project.folder, project.env, instructions, seconds=30))


async def test_it_gives_the_branch_its_lead_and_the_number_of_changed_files(project):
    project.git("init", "-qb", "main")
    project.commit({"a": "1\n"})
    project.git("checkout", "-qb", "topic")
    project.commit({"b": "1\n"})
    project.put({"a": "2\n", "new/c": "", "new/d": ""})
    assert await told(project) == "Git: branch topic; 1 commit ahead of main; 3 files with uncommitted changes."


async def test_facts_that_git_cannot_give_are_left_out(project):
    project.git("init", "-qb", "main")
    project.put({".git/config": "[broken\n"})
    assert await told(project) == "Git: branch main."


async def test_a_fact_that_takes_too_long_is_left_out(project):
    project.git("init", "-qb", "main")
    project.put({"../bin/git": "#!/bin/sh\nuntil [ -e go ]; do /bin/sleep 0.02; done\nexit 1\n"})
    (project.path.parent / "bin/git").chmod(0o755)
    project.env["PATH"] = str(project.path.parent / "bin")
    before = set(psutil.Process().children())
    paragraphs = await overview(project.folder, project.env, "mention")
    project.put({"go": ""})
    await until(lambda: set(psutil.Process().children()) <= before)
    assert paragraphs == ["Git: branch main."]


async def test_counting_changes_runs_no_filter(project):
    project.commit({"a": "1\n", ".gitattributes": "* filter=own\n"})
    await told(project)
    project.git("config", "filter.own.clean", f"touch {project.path.parent}/ran")
    project.put({"a": "2\n"})
    assert "1 file with" in await told(project)
    assert not (project.path.parent / "ran").exists()


@pytest.mark.parametrize(
    ("present", "named"), [(["AGENTS.md", "CLAUDE.md"], "AGENTS.md"), (["CLAUDE.md"], "CLAUDE.md")]
)
async def test_by_default_the_instructions_are_named_and_not_sent(project, present, named):
    project.put(dict.fromkeys(present, "Use tabs."))
    assert await told(project) == f"Read {named} first: it holds the project's instructions."


async def test_attach_sends_the_text(project):
    project.put({"AGENTS.md": "\ufeffUse tabs.\r\n"})
    assert "<file>\nUse tabs.\n</file>" in await told(project, "attach")


async def test_instructions_too_long_to_attach_are_named(project):
    project.put({"AGENTS.md": "x" * 100_000})
    assert (await told(project, "attach")).startswith("Read AGENTS.md")


async def test_off_says_nothing_of_them(project):
    project.put({"AGENTS.md": "Use tabs."})
    assert await told(project, "off") == ""


@pytest.mark.parametrize("target", [".env", "../outside"])
async def test_instructions_pass_the_path_check(project, target):
    project.put({target: "secret"})
    (project.path / "AGENTS.md").symlink_to(target)
    assert await told(project, "attach") == ""


@pytest.mark.parametrize(
    ("for_all", "for_agent", "words"),
    [
        ({}, {}, "Read AGENTS.md first"),
        ({"project_instructions": "attach"}, {}, "Use tabs."),
        ({"project_instructions": "off"}, {"project_instructions": "attach"}, "Use tabs."),
    ],
)
async def test_only_the_first_prompt_is_told_and_as_the_settings_say(user, project, for_all, for_agent, words):
    project.path = user.project
    project.git("init", "-qb", "topic")
    project.put({"AGENTS.md": "Use tabs."})
    user.configure(agents={"fake": fake(config=for_agent)}, **for_all)
    async with user.stdio() as locum:
        first = await locum.ask(steps("report"))
        second = await locum.follow(first, steps("report"))
    assert "Git: branch topic" in first.report["blocks"][0]["text"]
    assert words in first.report["blocks"][0]["text"]
    assert second.report["blocks"][0]["text"] == steps("report")
