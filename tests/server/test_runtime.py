"""The one shutdown, as a command meets it."""

import signal
from subprocess import DEVNULL

import anyio
import pytest
from harness import steps, until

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
