"""Finding the user's agents under a thin PATH, and installing Locum's own copies."""

import json
import os
import sys

import anyio
import pytest
from harness import TESTS, steps, until
from programs import RUN_FAKE, program

pytestmark = pytest.mark.anyio


def node(folder, version):
    script = f'[ "$1" = --version ] && echo v{version} && exit\nshift\nexport RAN_ON={version}\n{RUN_FAKE}'
    program(folder / "node", script)


@pytest.fixture
def tools(user):
    """A PATH with only a Node, and an npm that installs the fake agent once `gate` exists."""
    folder = user.home / "tools"
    node(folder, "24.0.0")
    npm = f"""
import os, pathlib, time
home = pathlib.Path({str(user.home)!r})
with open(home / "npm-runs", "a") as runs:
    runs.write("run\\n")
agent = pathlib.Path("node_modules/.bin/fake-agent")
agent.parent.mkdir(parents=True)
agent.write_text({"#!/bin/sh" + os.linesep + "export COPY=locums" + os.linesep + RUN_FAKE!r})
agent.chmod(0o755)
while not (home / "gate").exists():
    time.sleep(0.01)
"""
    program(folder / "npm", npm, sys.executable)
    style = json.loads((TESTS / "fake.json").read_text())
    style["install"] = {"packages": ["fake-agent@1.0.0"], "node": 22, "adapter_for": "fake-cli"}
    (user.home / "mine.json").write_text(json.dumps(style))
    user.configure(agents={"mine": {"style": str(user.home / "mine.json")}})
    user.env |= {"PATH": str(folder), "LOCUM_CACHE_DIR": str(user.home / "cache")}
    return folder


async def environment(user):
    """The variables of the agent that an ask starts."""
    return json.loads((await user.json("ask", steps("report")))["answer"])["env"]


async def test_an_agent_and_a_node_that_can_run_it_are_found_in_nvm(user, tools):
    user.env["PATH"] = "/nowhere:."
    nvm = user.home / ".nvm/versions/node"
    program(nvm / "v18.0.0/bin/fake-agent", "", "/usr/bin/env node")
    program(user.project / "fake-agent", "exit 1")
    for version in ("9.0.0", "18.0.0", "22.1.0"):
        node(nvm / f"v{version}/bin", version)
    assert (await environment(user))["RAN_ON"] == "22.1.0"


async def test_the_users_own_agent_is_used_unless_they_installed_locums(user, tools):
    program(tools / "fake-agent", f"export COPY=users\n{RUN_FAKE}")
    (user.home / "gate").touch()
    assert (await environment(user))["COPY"] == "users"
    assert (await user.run("install", "mine")).returncode == 0
    assert (await environment(user))["COPY"] == "locums"
    await user.run("install", "mine", "--remove")
    assert (await environment(user))["COPY"] == "users"


async def test_no_adapter_is_installed_for_an_agent_that_the_user_lacks(user, tools):
    assert (await user.json("ask", "hello"))["error"] == "not_installed"


async def test_the_first_ask_installs_the_adapter_and_says_so(user, tools):
    program(tools / "fake-cli", "")
    async with user.stdio() as locum:
        running = await locum.begin(steps(["say", "adapted"]), "installing fake-agent@1.0.0")
        (user.home / "gate").touch()
        assert (await locum.get(running)).answer == "adapted"


async def test_an_interrupted_install_counts_for_nothing_and_two_at_once_install_once(user, tools):
    async with await anyio.open_process([*user.command, "install", "mine"], env=user.env) as process:
        await until(lambda: list(user.home.glob("cache/agents/*/node_modules/.bin/fake-agent")))
        process.kill()
    assert (await user.json("ask", "hello"))["error"] == "not_installed"
    async with anyio.create_task_group() as installs:
        for _ in range(2):
            installs.start_soon(user.run, "install", "mine")
        await until(lambda: (user.home / "npm-runs").read_text().count("run") == 2)
        (user.home / "gate").touch()
    assert (user.home / "npm-runs").read_text().count("run") == 2
    assert (await environment(user))["COPY"] == "locums"


async def test_a_failed_install_quotes_npm(user, tools):
    program(tools / "npm", "echo no network >&2; exit 1")
    done = await user.run("install", "mine")
    assert done.returncode == 1
    assert "not_installed" in done.stderr
    assert "no network" in done.stderr
