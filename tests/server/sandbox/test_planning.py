"""What `[sandbox]` opens, and what a command finds of the user's home."""

import socket

import pytest

from locum.server.settings import SandboxSettings

pytestmark = pytest.mark.anyio


async def test_network_opens_the_machines_loopback(project):
    project.settings["sandbox"] = SandboxSettings(network=True)
    with socket.create_server(("127.0.0.1", 0)) as server:
        text = await project.call("run_command", command=f": > /dev/tcp/127.0.0.1/{server.getsockname()[1]}")
    assert text == "Exit status 0."


async def test_a_proxy_is_passed_with_the_network_unless_it_holds_a_password(project):
    project.settings["sandbox"] = SandboxSettings(network=True)
    project.env |= {"HTTP_PROXY": "http://a.invalid", "HTTPS_PROXY": "http://me:made-up@a.invalid"}
    assert (
        await project.call("run_command", command="echo $HTTP_PROXY$HTTPS_PROXY") == "Exit status 0.\nhttp://a.invalid"
    )


async def test_read_shows_a_path_read_only(project):
    project.put({"../data/a.txt": "shown"})
    project.settings["sandbox"] = SandboxSettings(read=[project.path.parent / "data", project.path.parent / "missing"])
    text = await project.call("run_command", command="rm ../data/a.txt 2> /dev/null; cat ../data/a.txt")
    assert text == "Exit status 0.\nshown"


async def test_write_opens_a_path(project):
    project.put({"../data/a.txt": ""})
    project.settings["sandbox"] = SandboxSettings(write=[project.path.parent / "data"])
    await project.call("run_command", command="echo new > ../data/a.txt")
    assert (project.path.parent / "data/a.txt").read_text() == "new\n"


@pytest.mark.parametrize("name", ["..", "../locum-state", "../locum-state/record", ".env"])
async def test_read_shows_neither_locums_state_nor_a_masked_file(project, name):
    project.put({"../locum-state/record": "made-up-secret", ".env": "made-up-secret"})
    project.settings["sandbox"] = SandboxSettings(read=[project.path / name])
    text = await project.call("run_command", command="cat ../locum-state/record .env")
    assert text.count("cat: ") == 2


async def test_a_link_in_read_does_not_show_the_folder_unmasked(project, tmp_path_factory):
    link = tmp_path_factory.mktemp("links") / "code"
    link.symlink_to(project.path.parent)
    project.put({".env": "masked", "../a.txt": "shown"})
    project.settings["sandbox"] = SandboxSettings(read=[link])
    text = await project.call("run_command", command=f"cat {link}/project/.env {link}/a.txt 2> /dev/null; true")
    assert text == "Exit status 0.\nshown"


async def test_write_does_not_let_a_command_move_locums_state_from_under_its_mask(project):
    project.state = project.path.parent / "deep/state"
    project.settings["sandbox"] = SandboxSettings(write=[project.path.parent])
    assert "resource busy" in await project.call("run_command", command="mv ../deep ../moved")


async def test_env_passes_variables_by_name_and_by_wildcard(project):
    project.env |= {"ONE": "1", "APP_TWO": "2 $(x)", "THREE": "3"}
    project.settings["sandbox"] = SandboxSettings(env=["ONE", "APP_*"])
    assert await project.call("run_command", command="echo $ONE$APP_TWO$THREE") == "Exit status 0.\n12 $(x)"


async def test_without_the_sandbox_a_command_has_all_the_users_variables(project):
    project.env["GREETING"] = "hello"
    project.settings["sandbox"] = SandboxSettings(enabled=False)
    assert await project.call("run_command", command="echo $GREETING") == "Exit status 0.\nhello"


async def test_a_toolchain_on_the_path_brings_its_libraries_and_nothing_else(project):
    project.put({"../sdk/bin/tool": "", "../sdk/lib/library": "", "../sdk/login": ""})
    project.env["PATH"] += f":{project.path.parent}/sdk/bin"
    assert await project.call("run_command", command="echo ~/sdk/* | xargs -n1 basename") == "Exit status 0.\nbin\nlib"


async def test_a_home_that_is_reached_through_a_link_keeps_its_toolchains(project, tmp_path_factory):
    link = tmp_path_factory.mktemp("links") / "home"
    link.symlink_to(project.env["HOME"])
    project.env["HOME"] = str(link)
    project.put({"../.cargo/bin/cargo": "found"})
    assert await project.call("run_command", command=f"cat {link}/.cargo/bin/cargo") == "Exit status 0.\nfound"


async def test_a_repository_in_the_home_does_not_bring_the_home_with_it(project):
    project.put({"../.git/HEAD": "", "../diary.txt": "private"})
    assert "No such file" in await project.call("run_command", command="cat ../diary.txt")


async def test_sharing_the_home_itself_leaves_no_file_in_it(project):
    project.env["HOME"] = str(project.path)
    assert await project.call("run_command", command="ls -A") == "Exit status 0."


def test_the_model_is_told_of_the_network_only_when_it_is_closed(project, new_shell):
    assert "no network" in new_shell().describe(project.folder)
    assert "no network" not in new_shell(sandbox=SandboxSettings(network=True)).describe(project.folder)


def test_without_the_sandbox_the_model_is_told_nothing(project, new_shell):
    assert new_shell(sandbox=SandboxSettings(enabled=False)).describe(project.folder) == ""
