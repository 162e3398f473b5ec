"""The one shutdown, as a command meets it."""

import signal
from contextlib import suppress
from subprocess import DEVNULL

import anyio
import psutil
import pytest
from harness import alive, steps, until

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGHUP], ids=lambda each: each.name)
async def test_a_signal_to_locum_ask_keeps_the_partial_answer(user, ending):
    mark = user.home / "said"
    prompt = steps(["say", "so far"], ["call", "search_files", {}], ["touch", str(mark)], "hang")
    async with await anyio.open_process(
        [*user.command, "ask", prompt], env=user.env, cwd=user.project, stdin=DEVNULL
    ) as process:
        await until(mark.exists, 60)
        process.send_signal(ending)
        assert await process.wait() == 130
        assert (await process.stdout.receive()).startswith(b"so far")
    [tree] = await user.json("log")
    assert (await user.json("log", tree["id"]))["turns"][0]["answer"].startswith("so far")


async def survivors_of_repeated_ctrl_c(process):
    family = psutil.Process(process.pid).children(recursive=True)
    with anyio.move_on_after(15):
        while alive(family):
            with suppress(ProcessLookupError):
                process.send_signal(signal.SIGINT)
            await anyio.sleep(0.05)
    survivors = alive(family)
    for each in survivors:
        each.kill()
    return survivors


async def test_pressing_ctrl_c_again_and_again_leaves_no_agent_behind(user):
    command = [*user.command, "ask", steps(["say", "so far"], "hang")]
    async with await anyio.open_process(command, env=user.env, cwd=user.project, stdin=DEVNULL) as process:
        await process.stderr.receive()
        assert not await survivors_of_repeated_ctrl_c(process)


async def test_pressing_ctrl_c_again_and_again_while_an_agent_starts_leaves_none_behind(user):
    started = user.home / "started"
    stubborn = ["/bin/sh", "-c", f"trap '' TERM; touch {started}; exec sleep 60"]
    user.configure(agents={"stubborn": {"command": stubborn, "isolate": False}})
    command = [*user.command, "models", "stubborn"]
    async with await anyio.open_process(command, env=user.env, cwd=user.project, stdin=DEVNULL) as process:
        await until(started.exists)
        assert not await survivors_of_repeated_ctrl_c(process)
