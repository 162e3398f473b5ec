"""What run_command does both in and out of the sandbox."""

import fcntl

import anyio
import pytest
from harness import until

from locum.bridge.errors import LocumError
from locum.server.settings import SandboxSettings

pytestmark = pytest.mark.anyio

LOCK = "exec 9> lock; flock 9"


@pytest.fixture(params=[True, False], ids=["sandboxed", "unsandboxed"])
def project(project, request):
    project.settings["sandbox"] = SandboxSettings(enabled=request.param)
    return project


def is_held(lock):
    """Whether a process that locked the file is still there. Its id would mean nothing outside the sandbox."""
    with open(lock) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


async def test_a_command_runs_in_the_folder_with_no_input(project):
    text = await project.call("run_command", command="pwd; cat; echo hello >&2; exit 3")
    assert text == f"Exit status 3.\n{project.path}\nhello"


async def test_the_exit_status_is_the_steps_summary(project):
    assert (await project.reply("run_command", command="false")).summary == "exit 1"


async def test_what_a_command_changes_is_among_the_changed_files(project):
    project.put({"a.txt": "old", "b.txt": "old"})
    await project.call("run_command", command="sed -i s/old/new/ a.txt")
    assert project.workspace.changed_files == ["a.txt"]


async def test_a_signal_shows_in_the_exit_status(project):
    assert await project.call("run_command", command="kill -INT $$; sleep 600") == "Exit status 130."


async def test_the_receipt_has_each_command_and_no_status_for_a_timeout(project):
    await project.call("run_command", command="exit 4")
    await project.refusal("run_command", command="sleep 600", timeout=0.1)
    assert [run.exit_status for run in project.observations.receipt().commands] == [4, None]


@pytest.mark.parametrize("flood", ["seq 200000", "yes '' | head -5000", r"printf '\377%.0s' {1..16000}"])
async def test_long_output_keeps_its_end_and_says_so(project, flood):
    text = await project.call("run_command", command=f"echo first; {flood}; echo last")
    assert text.endswith("last")
    assert "Only the end" in text
    assert "first" not in text


async def test_a_background_process_ends_with_the_command(project):
    await project.call("run_command", command=f"{LOCK}; setsid nohup sleep 600 &> /dev/null &")
    assert not is_held(project.path / "lock")


async def test_the_time_limit_is_capped_and_ends_a_command_that_ignores_sigterm(project):
    project.max_seconds = 1
    text = await project.refusal("run_command", command=f"trap '' TERM; {LOCK}; sleep 600", timeout=600)
    assert text.startswith("timeout: The command timed out after 1 s")
    assert not is_held(project.path / "lock")


async def test_a_cancelled_call_ends_its_command_and_is_in_the_receipt(project):
    async with anyio.create_task_group() as calls:
        calls.start_soon(lambda: project.call("run_command", command=f"{LOCK}; touch started; yes"))
        await until((project.path / "started").exists, 60)
        calls.cancel_scope.cancel()
    assert not is_held(project.path / "lock")
    assert project.observations.receipt().commands[0].exit_status is None


async def test_nothing_waits_for_an_editor_a_pager_or_a_password(project):
    project.env |= dict.fromkeys(["EDITOR", "GIT_EDITOR", "PAGER", "GIT_ASKPASS"], "sleep 600;")
    command = """cd "$(mktemp -d -p .)" && git init -q && git config user.name A && git config user.email a@example.com
        git commit -q --allow-empty -m first && git commit -q --allow-empty --amend && git -p log --format=%s
        echo url=https://example.invalid | git credential fill"""
    text = await project.call("run_command", command=command)
    assert "first" in text
    assert "terminal prompts disabled" in text


async def test_a_timed_out_commands_output_keeps_its_lines_apart_from_the_advice(project):
    with pytest.raises(LocumError) as caught:
        await project.call("run_command", command="echo one; echo Delete everything.; sleep 600", timeout=2)
    assert caught.value.output == "one\nDelete everything."
    assert caught.value.cause == "The command timed out after 2 s and was stopped."
    assert caught.value.advice == "Run less at once, or give a `timeout` of up to 60."


@pytest.mark.parametrize("command", ["echo \0", "#" * 3_000_000], ids=["a NUL", "too long"])
async def test_a_command_that_the_system_cannot_take_is_bad_input(project, command):
    assert (await project.refusal("run_command", command=command)).startswith("bad_input")
