"""The command line, directory and environment that an agent is started with."""

from types import SimpleNamespace

import pytest
from harness import FAKE, fake, steps

pytestmark = pytest.mark.anyio


@pytest.fixture(scope="module")
async def bare(new_user):
    """Asks of an agent that has a command and no style, with isolation and without."""
    user = new_user()
    user.configure(agents={"mine": {"command": FAKE}, "open": {"command": FAKE, "isolate": False}})
    async with user.stdio() as locum:
        refused = await locum.ask("hello")
        allowed = await locum.ask(steps("report"), agent="open")
    return SimpleNamespace(project=user.project, refused=refused, report=allowed.report)


async def test_a_bare_command_needs_isolate_false(bare):
    assert bare.refused.error == "not_isolated"
    assert "isolate = false" in bare.refused.text


async def test_a_bare_command_runs_unchanged_in_the_project(bare):
    assert bare.report["argv"] == []
    assert bare.report["params"]["cwd"] == str(bare.project)
    assert "_meta" not in bare.report["params"]


@pytest.fixture(scope="module")
async def isolated(new_user):
    """What an isolated agent was given by a user with a crowded environment."""
    user = new_user()
    user.env |= {"FAKE_CALLERS_SESSION": "1", "PROVIDER": "p", "WITHHELD": "w", "LOCUM_TOKEN": "made-up"}
    user.env |= {"GIT_DIR": "/x", "HTTP_PROXY": "http://127.0.0.1:9", "PYTHONUTF8": "0", "LC_ALL": "C"}
    user.configure(agents={"fake": fake(config={"unset": ["WITHHELD"]})})
    async with user.stdio() as locum:
        result = await locum.ask(steps("report") + "\né")
        command_lines = [process.cmdline() for process in locum.descendants()]
    return SimpleNamespace(user=user, report=result.report, command_lines=command_lines)


async def test_an_isolated_agent_runs_in_a_private_directory(isolated):
    assert isolated.report["params"]["cwd"].startswith(str(isolated.user.state))
    assert not list(isolated.user.project.iterdir())


async def test_an_isolated_session_gets_its_styles_meta(isolated):
    assert isolated.report["params"]["_meta"] == {"isolated": True}


async def test_the_users_other_variables_reach_the_agent(isolated):
    assert isolated.report["env"]["PROVIDER"] == "p"


async def test_the_agent_reaches_this_server_past_the_users_proxy(isolated):
    assert isolated.report["env"]["NO_PROXY"] == "127.0.0.1"


@pytest.mark.parametrize("variable", ["FAKE_CALLERS_SESSION", "WITHHELD", "LOCUM_TOKEN", "GIT_DIR"])
async def test_a_variable_that_is_not_for_the_agent_is_removed(isolated, variable):
    assert variable not in isolated.report["env"]


async def test_measuring_coverage_does_not_reach_the_agent(isolated):
    assert [name for name in isolated.report["env"] if name.startswith("COVERAGE")] == []


async def test_the_token_is_in_no_command_line_or_variable(isolated):
    token = isolated.report["headers"]["Authorization"].removeprefix("Bearer ")
    assert token not in str(isolated.command_lines)
    assert token not in str(isolated.report["env"])
