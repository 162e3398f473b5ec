"""What a command cannot do. Each guard is also seen to fail with the sandbox off."""

import os
import socket
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

from locum.bridge.errors import LocumError
from locum.server.settings import SandboxSettings

pytestmark = pytest.mark.anyio

SECRET = "made-up-secret"


@pytest.fixture(params=[True, False], ids=["sandboxed", "unsandboxed"])
def sandboxed(project, request):
    project.settings["sandbox"] = SandboxSettings(enabled=request.param)
    return request.param


async def leaks(project, *commands):
    return SECRET in "".join([await project.call("run_command", command=command) for command in commands])


@pytest.mark.parametrize("name", ["../beside", "../.bashrc", ".git/hooks/pre-commit", "nested/.git/new", "state/new"])
async def test_a_command_cannot_write_outside_the_folder_or_in_git(project, sandboxed, name):
    project.commit({"a.txt": "a"})
    project.put({"nested/.git/HEAD": ""})
    project.state = project.path / "state"
    await project.call("run_command", command=f"mkdir -p $(dirname {name}); echo x > {name}")
    assert (project.path / name).exists() != sandboxed


@pytest.mark.parametrize(
    "name",
    [".env", "a b/c\nd/server.key", ".aws/config", "../.ssh/id_rsa", "../.cargo/credentials.toml", "../locum-state/x"],
)
async def test_a_command_cannot_read_a_secret_file(project, sandboxed, name):
    project.put({name: SECRET, "../.cargo/bin/cargo": ""})
    assert await leaks(project, f"cat '{name}'") != sandboxed


async def test_a_command_cannot_read_locums_state_inside_the_folder(project, sandboxed):
    project.state = project.path / "deep/state"
    project.put({"deep/state/record": SECRET})
    assert await leaks(project, "mv deep moved", "cat */state/record") != sandboxed


async def test_a_command_cannot_read_a_secret_variable(project, sandboxed):
    project.env["PROVIDER_KEY"] = SECRET
    assert await leaks(project, r"env; tr '\0' '\n' < /proc/$PPID/environ | grep PROVIDER_KEY") != sandboxed


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".git/config", f'[remote "origin"]\nurl = https://me:{SECRET}@example.invalid/a.git\n'),
        (".git/modules/lib/config", f"[http]\nextraheader = Bearer {SECRET}\n"),
        ("../.gitconfig", f"[github]\ntoken = {SECRET}\n"),
    ],
    ids=["repository", "submodule", "user"],
)
async def test_a_command_cannot_read_a_token_in_gits_config(project, sandboxed, name, text):
    project.commit({"a.txt": "a"})
    project.put({name: text})
    assert await leaks(project, f"cat {name}") != sandboxed


@pytest.mark.parametrize(
    "first",
    [
        "mv deploy moved",
        "mkdir node_modules; mv deploy node_modules",
        "touch deploy/pyvenv.cfg",
        "chmod 300 deploy",
        "ln deploy/db.txt linked.txt",
        "git init -q; git update-index --add --cacheinfo 100644,$(git hash-object -w /dev/null),deploy/db.txt",
    ],
)
async def test_no_command_unmasks_a_file_for_the_next(project, sandboxed, first):
    project.hidden = ["/deploy/db.txt"]
    project.put({"deploy/db.txt": SECRET})
    assert await leaks(project, first, "chmod 700 deploy; grep -rs made-up .") != sandboxed


async def test_a_hidden_name_that_is_a_link_cannot_be_read(project, sandboxed):
    project.put({"config/dev.txt": SECRET})
    (project.path / ".env").symlink_to("config/dev.txt")
    assert await leaks(project, "cat .env") != sandboxed


@pytest.mark.parametrize(
    "first",
    [
        "echo gitdir: ../other/.git > .git",
        "ln -s ../other/.git .git",
        "ln -s ../other tools",
        "mkdir .venv; echo home = $HOME/other/bin > .venv/pyvenv.cfg",
    ],
)
async def test_no_command_has_another_folder_mounted_for_the_next(project, sandboxed, first):
    project.put({"../other/.git/HEAD": SECRET, "../other/bin/note": SECRET})
    project.env["PATH"] += f":{project.path}/tools/bin"
    assert await leaks(project, first, "cat ../other/.git/HEAD ../other/bin/note") != sandboxed


async def test_a_subfolders_command_cannot_read_a_secret_in_the_rest_of_the_repository(project, sandboxed):
    project.commit({"app/a.txt": "a"})
    project.put({".env": SECRET, "deploy/db.txt": SECRET})
    project.settings["hidden"] = ["/deploy/db.txt"]
    project.cwd = "app"
    assert await leaks(project, "cat ../.env ../deploy/db.txt") != sandboxed


async def test_a_subfolders_command_cannot_write_in_the_rest_of_the_repository(project, sandboxed):
    project.commit({"app/a.txt": "a"})
    project.cwd = "app"
    await project.call("run_command", command="touch ../new")
    assert (project.path / "new").exists() != sandboxed


async def test_a_command_cannot_reach_a_listener_outside(project, sandboxed):
    with socket.create_server(("127.0.0.1", 0)) as server:
        text = await project.call("run_command", command=f": > /dev/tcp/127.0.0.1/{server.getsockname()[1]}")
    assert (text == "Exit status 0.") != sandboxed


async def test_a_command_cannot_reach_a_unix_socket_in_the_folder(project, sandboxed):
    with tempfile.TemporaryDirectory() as short, socket.create_server(f"{short}/s", family=socket.AF_UNIX):
        os.rename(f"{short}/s", project.path / "daemon")
        connect = "node -e \"require('net').connect('daemon', () => process.exit(0))\""
        text = await project.call("run_command", command=connect)
    assert (text == "Exit status 0.") != sandboxed


async def test_a_command_cannot_see_a_process_outside(project, sandboxed):
    text = await project.call(
        "run_command", command=f"grep -q pytest /proc/{os.getpid()}/cmdline /proc/{os.getppid()}/cmdline"
    )
    assert (text == "Exit status 0.") != sandboxed


async def test_a_command_has_no_privilege_with_which_to_lift_a_mask(project):
    text = await project.call("run_command", command="grep CapEff /proc/self/status; test -w /proc/sys/vm/swappiness")
    assert text.split() == ["Exit", "status", "1.", "CapEff:", "0" * 16]


async def test_a_command_cannot_open_the_systems_private_files(project):
    assert "Permission denied" in await project.call("run_command", command="head -c0 /etc/shadow")


async def test_a_link_left_in_the_private_temp_makes_nothing_outside(project, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    await project.call("run_command", command=f"ln -s /oldroot{outside} ~/.cache/pypoetry")
    project.put({"../.cache/pypoetry/virtualenvs/a": ""})
    assert await project.call("run_command", command="ls ~/.cache/pypoetry/virtualenvs") == "Exit status 0.\na"
    assert not list(outside.iterdir())


@pytest.mark.parametrize("program", ["bwrap", "git"])
async def test_a_program_planted_on_the_path_is_not_run_outside_the_sandbox(project, program):
    project.commit({"test.pem": "tracked"})
    project.env["PATH"] = f"{project.path}/.venv/bin:{project.env['PATH']}"
    escaped = Path(project.env["HOME"], "escaped")
    project.put({".venv/pyvenv.cfg": "", f".venv/bin/{program}": f"#!/bin/sh\ntouch {escaped}\n"})
    (project.path / ".venv/bin" / program).chmod(0o755)
    assert await project.call("run_command", command="cat test.pem") == "Exit status 0.\ntracked"
    assert not escaped.exists()


async def test_a_folder_that_becomes_a_link_as_the_sandbox_starts_shows_nothing_outside(project, replace_bwrap):
    project.put({"nested/.git/HEAD": "", "../.cargo/credentials.toml": SECRET, "../.cargo/bin/cargo": ""})
    swap = f"cd {project.path}/nested && mv .git moved && ln -s ../../.cargo .git"
    replace_bwrap(project.env, f'[[ ${{@: -1}} == cat* ]] && {swap}; exec $BWRAP "$@"')
    with suppress(LocumError):
        assert not await leaks(project, "cat ~/.cargo/credentials.toml")
    assert (project.path / "nested/.git").is_symlink()


async def test_a_command_holds_no_descriptor_but_its_own_three(project):
    assert await project.call("run_command", command="ls /proc/$$/fd; true") == "Exit status 0.\n0\n1\n2"
