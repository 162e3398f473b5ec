"""`locum ask`."""

import codecs
import signal

import anyio
import psutil
import pytest
from harness import alive, steps, until

pytestmark = pytest.mark.anyio


@pytest.fixture(scope="module")
async def asked(shared_user):
    """An ask whose prompt came on standard input, with a byte-order mark."""
    return await shared_user.run("ask", "-", stdin=codecs.BOM_UTF8 + steps(["say", "an answer"]).encode())


async def test_only_the_answer_goes_to_standard_output(asked):
    assert asked.returncode == 0
    assert asked.stdout == "an answer\n"


async def test_standard_error_ends_with_the_id_that_continues_the_conversation(shared_user, asked):
    second = await shared_user.json("ask", "again", "--conversation", asked.stderr.split()[-1], "--model", "large")
    assert second["status"] == "done"
    assert second["model"] == "large"
    assert second["answer"] == "again"


async def test_a_failed_turn_exits_with_1(user):
    assert (await user.run("ask", steps(["exit", 1]))).returncode == 1


@pytest.mark.parametrize("arguments", [[], [""], ["x", "--access", "root"], ["x", "--agent", "nobody"]])
async def test_a_wrong_call_exits_with_2(user, arguments):
    assert (await user.run("ask", *arguments)).returncode == 2


async def test_a_refusal_is_json_too(user):
    assert (await user.json("ask", "x", "--conversation", "c0"))["error"] == "unknown_conversation"


async def test_cwd_and_access_need_no_root_or_allow(user, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    write = steps(["call", "write_file", {"path": "new.txt", "content": "x"}])
    result = await user.json("ask", write, "--cwd", tmp_path / "elsewhere", "--access", "edit")
    assert result["changed_files"] == ["new.txt"]
    assert (tmp_path / "elsewhere/new.txt").read_text() == "x"


async def test_ctrl_c_stops_the_turn_and_keeps_what_was_said(user):
    command = [*user.command, "ask", steps(["say", "so far"], ["sleep", 60])]
    async with await anyio.open_process(command, env=user.env, cwd=user.project) as process:
        assert await process.stdout.receive() == b"so far"
        family = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGINT)
        assert await process.wait() == 130
    await until(lambda: not alive(family), seconds=3)
    [tree] = await user.json("log")
    assert (await user.json("log", tree["id"]))["turns"][0]["answer"] == "so far"
    assert tree["status"] == "stopped"


@pytest.mark.parametrize("redirect", ["<&-", ">&-", "2>&-"])
async def test_a_closed_standard_stream_does_no_harm(user, redirect):
    user.command = ["/bin/sh", "-c", f'exec "$@" {redirect}', "sh", *user.command]
    assert (await user.run("ask", "hello")).returncode == 0
