"""`locum ask`."""

import codecs
import json
import pty
import signal
from subprocess import DEVNULL

import anyio
import psutil
import pytest
from harness import alive, fake, steps, until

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
    async with await anyio.open_process(command, env=user.env, cwd=user.project, stdin=DEVNULL) as process:
        assert await process.stderr.receive() == b"so far"
        family = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGINT)
        assert await process.wait() == 130
        assert await process.stdout.receive() == b"so far\n"
    await until(lambda: not alive(family), seconds=3)
    [tree] = await user.json("log")
    assert (await user.json("log", tree["id"]))["turns"][0]["answer"] == "so far"
    assert tree["status"] == "stopped"


@pytest.mark.parametrize("redirect", ["<&-", ">&-", "2>&-"])
async def test_a_closed_standard_stream_does_no_harm(user, redirect):
    user.command = ["/bin/sh", "-c", f'exec "$@" {redirect}', "sh", *user.command]
    assert (await user.run("ask", "hello")).returncode == 0


async def test_a_reader_of_both_streams_gets_the_answer_once(user):
    user.command = ["/bin/sh", "-c", 'exec "$@" 2>&1', "sh", *user.command]
    done = await user.run("ask", steps(["say", "the answer"]))
    assert done.stdout.count("the answer") == 1


async def test_words_need_no_quotes_and_piped_input_is_added(shared_user):
    done = await shared_user.run("ask", "review", "this", stdin=b"+ a line\r\n")
    assert done.stdout.endswith("Task:\nreview this\n\n+ a line\r\n")


async def test_a_dash_between_words_stays_in_the_prompt(shared_user):
    done = await shared_user.run("ask", "--access", "none", "is", "3", "-", "2", "odd", "-", stdin=b"Say why.")
    assert done.stdout == "is 3 - 2 odd\n\nSay why.\n"


async def test_a_dash_between_words_does_not_wait_for_the_keyboard(shared_user):
    ours, theirs = pty.openpty()
    command = [*shared_user.command, "ask", "--access", "none", "fix", "it", "-", "now"]
    with open(ours, "rb"), open(theirs, "rb") as terminal, anyio.fail_after(30):
        done = await anyio.run_process(command, env=shared_user.env, cwd=shared_user.project, stdin=terminal)
    assert done.stdout == b"fix it - now\n"


@pytest.mark.parametrize("flags", [[], ["--draft"]])
async def test_outside_a_project_the_advice_names_a_flag_that_ask_has(shared_user, flags):
    done = await shared_user.run("ask", "hello", *flags, cwd=shared_user.home)
    assert "--cwd" in done.stderr
    assert "--root" not in done.stderr


async def test_a_pipe_that_stays_silent_is_bad_input(user):
    async with await anyio.open_process([*user.command, "ask", "hello"], env=user.env, cwd=user.project) as process:
        assert b"stayed silent for 10 s" in await process.stderr.receive()
        assert await process.wait() == 2


async def test_each_step_is_one_line_on_standard_error(shared_user):
    done = await shared_user.run("ask", steps(["call", "search_files", {"pattern": "a\nb"}]))
    assert [line for line in done.stderr.splitlines() if "search_files(" in line] == [
        r'* search_files(pattern="a\nb") -> bad_input'
    ]


@pytest.fixture(scope="module")
def team(new_user):
    user = new_user()
    user.configure(agents={"one": fake(), "two": fake(), "out": fake(isolate=False, logged_out=1)})
    return user


async def test_several_agents_answer_under_their_names(team):
    done = await team.run("ask", "-a", "one", "-a", "two", steps(["say", "yes"]))
    assert done.stdout == "==> one <==\nyes\n\n==> two <==\nyes\n\n"


async def test_several_agents_give_a_json_list_and_the_worst_exit_status(team):
    done = await team.run("ask", "-a", "out", "-a", "one", "hello", "--json")
    assert [each["status"] for each in json.loads(done.stdout)] == ["failed", "done"]
    assert done.returncode == 1


async def test_several_agents_may_not_edit_one_folder(team):
    assert "--draft" in (await team.run("ask", "-a", "one", "-a", "two", "--access", "edit", "hello")).stderr


async def test_a_schema_file_may_have_a_mark_and_crlf(shared_user, tmp_path):
    (tmp_path / "schema.json").write_bytes(codecs.BOM_UTF8 + b'{\r\n"type": "array"\r\n}\r\n')
    done = await shared_user.run("ask", "--schema", tmp_path / "schema.json", steps(["say", "```\n[1]\n```"]))
    assert done.stdout == "[1]\n"


async def test_continuing_with_less_than_the_conversations_access_says_to_repeat_the_flag(user):
    await user.run("ask", "--access", "edit", "hello")
    done = await user.run("ask", "-c", "last", "again")
    assert "Repeat --access edit" in done.stderr
    assert "--allow" not in done.stderr


async def test_a_cut_answer_is_a_failure_to_a_script_that_gave_a_schema(shared_user, tmp_path):
    (tmp_path / "schema.json").write_text("{}")
    cut = steps(["say", '{"safe": tr'], ["finish", "max_tokens"])
    assert (await shared_user.run("ask", "--schema", tmp_path / "schema.json", cut)).returncode == 1
