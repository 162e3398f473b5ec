"""`locum ask`, `models`, `log`, `forget` and `doctor`."""

import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress

import anyio
import psutil
import pytest
from harness import alive, delegate, fake, steps, until

pytestmark = pytest.mark.anyio


async def test_the_answer_goes_to_standard_output_and_the_rest_to_standard_error(user):
    first = await user.run("ask", "-", stdin=b"\xef\xbb\xbf" + steps(["say", "an answer"]).encode())
    assert (first.returncode, first.stdout) == (0, "an answer\n")
    second = await user.json("ask", "again", "--conversation", first.stderr.split()[-1], "--model", "large")
    assert (second["status"], second["model"], second["answer"]) == ("done", "large", "again")


async def test_exit_codes_tell_a_failure_from_a_wrong_call(user):
    assert (await user.run("ask", steps(["exit", 1]))).returncode == 1
    for arguments in (["ask"], ["ask", ""], ["ask", "x", "--access", "root"], ["ask", "x", "--agent", "nobody"]):
        assert (await user.run(*arguments)).returncode == 2
    assert (await user.json("ask", "x", "--conversation", "c0"))["error"] == "unknown_conversation"


async def test_cwd_and_access_are_the_users_own_word(user, tmp_path):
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


async def test_an_agents_text_cannot_drive_the_terminal(user):
    def on_a_terminal(*arguments):
        ours, theirs = pty.openpty()
        with subprocess.Popen(
            [*user.command, *arguments], env=user.env, cwd=user.project, stdout=theirs, stderr=theirs
        ):
            os.close(theirs)
            shown = b""
            with open(ours, "rb", buffering=0) as terminal, suppress(OSError):
                while chunk := terminal.read(65536):
                    shown += chunk
        return shown

    title = "\x1b]0;owned\x07"
    asked = on_a_terminal("ask", steps(["say", title], ["error", {"code": 1, "message": title}]))
    logged = on_a_terminal("log", (await user.json("log"))[0]["id"])
    for shown in (asked, logged):
        assert shown.count(rb"\x1b]0;owned\x07") == 2
        assert b"\x1b]" not in shown


async def test_the_log_is_a_tree_with_transcripts_and_forget_deletes_a_branch(user):
    (user.project / "a.txt").write_text("text")
    asked = await user.json("ask", steps(delegate(["call", "read_file", {"path": "a.txt"}], ["spend", 42])))
    _, parent, child = [line.split("\t") for line in (await user.run("log")).stdout.splitlines()]
    assert (parent[:3], child[0], child[-2:]) == (["fake", asked["conversation"], "small"], "└─ fake", ["42", "done"])
    assert 'read_file(path="a.txt") -> ok' in (await user.run("log", child[1])).stdout
    assert await user.json("forget", parent[1]) == {"forgotten": [parent[1], child[1]]}
    assert (await user.run("log", child[1])).returncode == 1


@pytest.mark.parametrize("redirect", ["<&-", ">&-", "2>&-"])
async def test_a_closed_standard_stream_does_no_harm(user, redirect):
    user.command = ["/bin/sh", "-c", f'exec "$@" {redirect}', "sh", *user.command]
    assert (await user.run("ask", "hello")).returncode == 0


async def test_models_are_listed(user):
    assert "small\tSmall\tdefault" in (await user.run("models", "fake")).stdout
    assert {"name": "fake", "ready": True, "state": "ready"} in (await user.json("models"))["agents"]


async def test_doctor_says_where_things_stand_and_shows_no_secret(user):
    user.env |= {"FAKE_API_KEY": "made-up-api-key", "LOCUM_WAIT": "5", "LOCUM_TOKEN": "made-up", "LOCUM_ALOW": "x"}
    user.configure(agents={"fake": fake(), "gone": {"command": ["no-such-program"]}}, max_depth=3)
    report, text = await user.json("doctor"), (await user.run("doctor")).stdout
    [found] = [agent for agent in report["agents"] if agent["agent"] == "fake"]
    assert (found["version"], found["isolation"], found["ready"]) == ("1.0.0", "passed the audit", True)
    origins = [report["settings"][name]["from"] for name in ("wait", "max_depth", "allow")]
    assert origins == ["environment", str(user.config), "default"]
    for words in ("billed in place of", "no-such-program", "LOCUM_ALOW"):
        assert words in text
    assert "made-up" not in text + str(report)


def test_help_loads_nothing_slow():
    script = "import sys, locum.server.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"mcp", "pydantic", "anyio", "rich"} & set(loaded)
