"""Which copy of an agent serves when the user's leaks, is upgraded, or the verified version rises."""

import json
import re

import pytest
from harness import TESTS, fake, steps, until
from programs import RUN_FAKE, odd, program

pytestmark = pytest.mark.anyio

LEAKING = f'export COPY=users FAKE_VERSION=0.9.0\n[ "$1" = --version ] || set -- --no-tools\n{RUN_FAKE}'


def pin(user, version, **config):
    style = json.loads((TESTS / "fake.json").read_text())
    style["install"] = {"packages": [f"fake-agent@{version}"]}
    (user.home / "mine.json").write_text(json.dumps(style))
    user.configure(agents={"mine": {"style": str(user.home / "mine.json"), **config}})


@pytest.fixture
def tools(user):
    """A folder on PATH with a Node, and an npm whose copy of the fake agent has the version that was asked for."""
    folder = user.home / "tools"
    program(folder / "node", "echo v24.0.0")
    copy = program(user.home / "copy", f"export COPY=locums FAKE_VERSION=PINNED\n{RUN_FAKE}")
    path = "node_modules/.bin/fake-agent"
    install = f'mkdir -p node_modules/.bin; sed "s/PINNED/${{package#*@}}/" {copy} > {path}; chmod +x {path}'
    program(folder / "npm", f"for package; do :; done; {install}")
    user.env |= {"PATH": f"{folder}:/usr/bin:/bin", "LOCUM_CACHE_DIR": str(user.home / "cache")}
    pin(user, "1.0.0")
    return folder


async def ask(user):
    async with user.stdio("--wait", 120) as locum:
        return await locum.ask(steps("report"))


async def install_without_choosing(user):
    assert (await user.run("install", "mine")).returncode == 0
    (user.home / "cache/agents/mine.chosen").unlink()


async def test_a_copy_that_leaks_gives_way_to_one_in_the_cache_with_a_note(user, tools):
    program(tools / "fake-agent", LEAKING)
    await install_without_choosing(user)
    result = await ask(user)
    assert result.report["env"]["COPY"] == "locums"
    assert re.search(r"note: mine 0\.9\.0 .* leaks of user instructions.* verified copy, 1\.0\.0,", result.head)


async def test_a_copy_that_passes_the_audit_is_preferred_to_one_in_the_cache(user, tools):
    program(tools / "fake-agent", f"export COPY=users\n{RUN_FAKE}")
    await install_without_choosing(user)
    result = await ask(user)
    assert result.report["env"]["COPY"] == "users"
    assert "note:" not in result.head


async def test_a_configured_command_is_never_replaced(user, tools):
    await install_without_choosing(user)
    pin(user, "1.0.0", command=[str(program(user.home / "configured", LEAKING))])
    assert (await ask(user)).error == "not_isolated"


async def test_nothing_is_fetched_in_place_of_a_copy_that_leaks(user, tools):
    program(tools / "fake-agent", LEAKING)
    assert (await ask(user)).error == "not_isolated"
    assert not (user.home / "cache/agents").exists()


async def test_the_installed_copy_follows_a_pin_that_rises(user, tools):
    await user.run("install", "mine")
    pin(user, "2.0.0")
    assert (await ask(user)).report["env"]["FAKE_VERSION"] == "2.0.0"


async def test_the_old_copy_serves_with_a_note_while_the_new_one_cannot_be_fetched(user, tools):
    await user.run("install", "mine")
    pin(user, "2.0.0")
    program(tools / "npm", "exit 1")
    result = await ask(user)
    assert result.report["env"]["FAKE_VERSION"] == "1.0.0"
    assert "note: npm could not install mine. Version 1.0.0 was used." in result.head


async def test_an_installed_stub_does_not_outrank_the_users_working_copy(user, tools):
    program(tools / "fake-agent", f"export COPY=users\n{RUN_FAKE}")
    await user.run("install", "mine")
    program((user.home / "cache/agents/mine.chosen").resolve(), "exit 1")
    program(tools / "npm", "exit 1")
    assert (await ask(user)).report["env"]["COPY"] == "users"


async def test_an_upgrade_behind_a_wrapper_is_audited_while_the_server_runs(user, tools):
    behind = user.home.parent / "behind"
    program(tools / "fake-agent", f"cd {behind.parent}; . ./behind")
    behind.write_text(RUN_FAKE)
    user.configure(agents={"mine": {"style": str(user.home / "mine.json")}}, idle_timeout=0.01)
    async with user.stdio("--wait", 120) as locum:
        assert (await locum.ask("Hello.")).status == "done"
        await until(lambda: not locum.descendants(), 60)
        behind.write_text(LEAKING)
        refused = await locum.ask("Hello.")
    assert refused.error == "not_isolated"
    assert "mine 0.9.0 was not given the prompt" in refused.head


async def test_an_agent_with_no_style_gives_its_own_ways_to_log_in(user):
    config = odd("names_its_login") | {"isolate": False, "env": fake(logged_out=1)["env"]}
    user.configure(agents={"mine": config})
    result = await ask(user)
    assert result.error == "not_logged_in"
    assert "Company login" in result.head
    assert "Run `odd sso`" in result.head
