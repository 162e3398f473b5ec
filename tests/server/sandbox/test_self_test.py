"""The self-test passes a sound sandbox, and keeps every command out of an unsound one."""

import pytest
from harness import alive, steps, until

from locum.bridge.errors import LocumError
from locum.server.settings import SandboxSettings

pytestmark = pytest.mark.anyio

# Options that come after Locum's own, which are the first two arguments, override them.
WEAKENED = {
    "--share-net": "reach a server outside",
    "--bind /tmp /tmp --chdir $PLACE/draft": "write outside the folder",
    "--ro-bind $PLACE/socket $PLACE/socket": "reach a unix socket outside",
    "--ro-bind $PLACE/draft/.env $PLACE/project/.env": "read a masked file",
    "--bind $PLACE/project/.git $PLACE/project/.git": "write in .git",
    "--setenv SELF_TEST_SECRET x": "read a secret variable",
    "900< /usr": "use a folder that was left open",
    "--remount-ro $PLACE/project": "could not write in the folder",
}


async def test_a_sound_sandbox_passes(new_shell):
    assert (await new_shell().check()).state == "The sandbox (bubblewrap) passed its self-test."


@pytest.mark.parametrize(("options", "fault"), WEAKENED.items(), ids=WEAKENED.values())
async def test_a_weakened_sandbox_fails(project, new_shell, replace_bwrap, options, fault):
    script = (
        f'[[ ${{@: -1}} =~ probe.py\\ ([^ ]+) ]]; PLACE=${{BASH_REMATCH[1]}}; exec $BWRAP $1 $2 {options} "${{@:3}}"'
    )
    replace_bwrap(project.env, script)
    assert fault in (await new_shell().check()).state


async def test_a_sandbox_that_cannot_start_says_why_on_one_line(project, new_shell, replace_bwrap):
    replace_bwrap(project.env, "printf 'bwrap: No permissions\\nto make a namespace' >&2; exit 1")
    status = await new_shell().check()
    assert status.state.endswith("bwrap: No permissions to make a namespace")
    assert status.remedy


async def test_a_bubblewrap_that_is_too_old_is_to_be_updated(project, new_shell, replace_bwrap):
    replace_bwrap(project.env, "echo 'bwrap: Unknown option --ro-bind-fd' >&2; exit 1")
    assert (await new_shell().check()).remedy.startswith("Update bubblewrap to 0.10")


async def test_a_missing_bubblewrap_is_refused_with_how_to_install_it(project, new_shell, tmp_path):
    project.env["PATH"] = str(tmp_path / "empty")
    with pytest.raises(LocumError, match="not installed. Install") as caught:
        await new_shell().require(project.folder)
    assert caught.value.kind == "no_sandbox"


async def test_with_the_sandbox_off_only_a_draft_needs_bubblewrap(project, new_shell, tmp_path):
    project.env["PATH"] = str(tmp_path / "empty")
    shell = new_shell(sandbox=SandboxSettings(enabled=False))
    await shell.require(project.folder)
    with pytest.raises(LocumError, match="always need the sandbox"):
        await shell.require(project.folder.copy_at(tmp_path / "draft"))


async def test_a_pass_is_kept_until_bubblewrap_changes(project, new_shell, replace_bwrap, tmp_path):
    replace_bwrap(project.env, f'echo >> {tmp_path}/starts; exec $BWRAP "$@"')
    await new_shell().require(project.folder)
    await new_shell().require(project.folder)
    assert (tmp_path / "starts").read_text() == "\n"
    replace_bwrap(project.env, "exit 1")
    assert (await project.refusal("run_command", command="true")).startswith("no_sandbox")


async def test_an_ask_with_shell_is_refused_and_never_falls_back(user, replace_bwrap):
    replace_bwrap(user.env, "exit 1")
    async with user.stdio("--allow", "shell") as locum:
        result = await locum.ask(steps(["call", "run_command", {"command": "touch ran"}]), access="shell")
    assert result.error == "no_sandbox"
    assert not (user.project / "ran").exists()


async def test_no_process_outlives_a_killed_server(user):
    command = "trap '' TERM; setsid sleep 600 & sleep 600"
    async with user.stdio("--allow", "shell") as locum:
        await locum.ask(steps(["call", "run_command", {"command": command}]), access="shell", wait=0)
        await until(lambda: [each.name() for each in locum.descendants()].count("sleep") == 2, 60)
        started = locum.descendants()
        locum.process.kill()
        await until(lambda: not alive(started))
