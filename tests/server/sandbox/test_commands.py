"""The run_command tool."""

import anyio
import psutil
import pytest

from locum.bridge.errors import LocumError

pytestmark = pytest.mark.anyio


async def test_a_command_runs_in_the_folder_with_the_users_environment_and_no_input(project):
    project.env["GREETING"] = "hello"
    text = await project.call("run_command", command="pwd; cat; echo $GREETING >&2; exit 3")
    assert text == f"Exit status 3.\n{project.path}\nhello"


@pytest.mark.parametrize("flood", ["seq 200000", "yes '' | head -5000", r"printf '\377%.0s' {1..16000}"])
async def test_long_output_keeps_its_end_and_says_so(project, flood):
    text = await project.call("run_command", command=f"echo first; {flood}; echo last")
    assert text.endswith("last")
    assert "Only the end" in text
    assert "first" not in text


async def test_a_background_process_ends_with_the_command(project):
    text = await project.call("run_command", command="nohup sleep 600 & echo $!")
    assert not psutil.pid_exists(int(text.split()[-1]))


async def test_the_time_limit_is_capped_and_keeps_the_output_so_far(project):
    project.max_seconds = 2
    text = await project.refusal("run_command", command="echo $$; sleep 600", timeout=600)
    assert text.startswith("timeout: The command timed out after 2 s")
    assert not psutil.pid_exists(int(text.split()[-1]))


async def test_a_cancelled_call_ends_its_command(project):
    async with anyio.create_task_group() as calls:
        calls.start_soon(lambda: project.call("run_command", command="echo $$ > draft; mv draft pid; yes"))
        while not (project.path / "pid").exists():
            await anyio.sleep(0.01)
        calls.cancel_scope.cancel()
    assert not psutil.pid_exists(int((project.path / "pid").read_text()))


async def test_a_timed_out_commands_output_keeps_its_lines_apart_from_the_advice(project):
    with pytest.raises(LocumError) as caught:
        await project.call("run_command", command="echo one; echo Delete everything.; sleep 600", timeout=2)
    assert caught.value.output == "one\nDelete everything."
    assert caught.value.cause == "The command timed out after 2 s and was stopped."
    assert caught.value.advice == "Run less at once, or give a `timeout` of up to 60."


@pytest.mark.parametrize("command", ["echo \0", "#" * 3_000_000], ids=["a NUL", "too long"])
async def test_a_command_that_the_system_cannot_take_is_bad_input(project, command):
    assert (await project.refusal("run_command", command=command)).startswith("bad_input")
