"""The one shutdown, as a command meets it."""

import signal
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


async def test_pressing_ctrl_c_again_and_again_leaves_no_agent_behind(user):
    command = [*user.command, "ask", steps(["say", "so far"], "hang")]
    async with await anyio.open_process(command, env=user.env, cwd=user.project, stdin=DEVNULL) as process:
        await process.stderr.receive()
        family = psutil.Process(process.pid).children(recursive=True)
        try:
            with anyio.fail_after(30):
                while process.returncode is None and alive(family):
                    process.send_signal(signal.SIGINT)
                    await anyio.sleep(0.05)
            await until(lambda: not alive(family))
        finally:
            for each in alive(family):
                each.kill()
