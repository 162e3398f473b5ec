"""Conversations that last: across restarts, between servers, and on a disk in trouble."""

import resource
import shutil
import sqlite3
import stat
from contextlib import closing

import pytest
from harness import alive, fake, steps, until

pytestmark = pytest.mark.anyio
REPORT = steps("report")


async def test_after_a_restart_a_conversation_resumes_and_its_answer_can_be_read(user):
    async with user.stdio() as locum:
        first = await locum.ask(steps(["say", "kept"]), model="large", effort="high")
        locum.process.kill()
    async with user.stdio() as locum:
        assert (await locum.get(first)).text == first.text
        again = await locum.follow(first, REPORT)
    report = again.report
    assert (len(report["history"]), report["model"], report["effort"]) == (2, "large", "high")
    assert (report["argv"][0], report["params"]["_meta"]) == ("--no-config", {"isolated": True})
    assert "note:" not in again.head


async def test_an_agent_that_has_lost_the_session_is_told_the_history(user):
    async with user.stdio() as locum:
        first = await locum.ask(steps(["say", "the first answer"]))
    shutil.rmtree(user.home / ".fake/sessions")
    async with user.stdio() as locum:
        assert (await locum.follow(first, steps(["error", {"code": 429}]))).error == "rate_limited"
        again = await locum.follow(first, steps("echo"))
        assert (await locum.follow(first, "told once")).answer == "told once"
    assert "You answered:\nthe first answer" in again.answer
    assert "could not resume" in again.head


@pytest.mark.parametrize(("ending", "status", "kept"), [("kill", "failed", False), ("terminate", "stopped", True)])
async def test_a_turn_that_a_restart_cut_is_reported_as_such(user, ending, status, kept):
    user.configure(allow="edit")
    write = ["call", "write_file", {"path": "new.txt", "content": "x"}]
    async with user.stdio() as locum:
        running = await locum.begin(steps(write, ["say", "so far"], ["think", "x"], "hang"), "thinking", access="edit")
        getattr(locum.process, ending)()
        await until(lambda: not alive([locum.process]))
    async with user.stdio() as locum:
        cut = await locum.get(running)
        assert (cut.status, cut.model, cut.changed_files) == (status, "small", ["new.txt"])
        assert ("restart" in cut.head, "so far" in cut.answer) == (True, kept)
        assert len((await locum.follow(running, REPORT)).report["history"]) == 2


async def test_todays_roots_and_allow_apply_to_an_old_conversation(user, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    async with user.stdio("--allow", "edit") as locum:
        first = await locum.ask("hello", access="edit")
    for flags in ([], ["--allow", "edit", "--root", tmp_path / "elsewhere"]):
        async with user.stdio(*flags) as locum:
            assert (await locum.follow(first, "again")).error == "not_allowed"


async def test_two_servers_take_turns_in_one_conversation(user):
    gate = user.home / "gate"
    async with user.stdio() as one, user.stdio() as two:
        running = await one.begin(steps(["say", "A"], ["wait_for", str(gate)]), "answering")
        assert (await two.get(running, wait=0)).status == "running"
        assert (await two.follow(running, "again")).error == "busy"
        assert (await two.call("stop_agent", conversation=running.conversation)).error == "busy"
        assert "busy" in (await user.run("forget", running.conversation)).stderr
        gate.touch()
        assert (await two.get(running)).answer == "A"
        await two.follow(running, "from the second")
        assert "from the second" in (await one.follow(running, REPORT)).report["history"]


async def test_the_store_is_private_and_versioned_and_holds_no_token(user, locum):
    await locum.call("list_models", agent="fake")
    token = (await locum.ask(REPORT)).report["headers"]["Authorization"].split()[1]
    await user.run("forget", (await user.json("log"))[0]["id"])
    for path in (user.state, *user.state.glob("conversations.db*")):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0
    assert not any(token.encode() in path.read_bytes() for path in user.state.rglob("*") if path.is_file())
    with closing(sqlite3.connect(user.state / "conversations.db")) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (1,)
        db.execute("PRAGMA user_version = 2")
    assert "newer Locum" in (await user.run("log")).stderr


async def test_on_a_full_disk_an_answer_is_given_but_not_called_done(user, locum):
    first = await locum.ask("hello")
    locum.process.rlimit(resource.RLIMIT_FSIZE, (500_000, resource.RLIM_INFINITY))
    result = await locum.follow(first, steps(["say", "0123456789", 60_000]))
    assert (result.error, "state_dir" in result.head) == ("limit", True)
    assert await locum.whole(result) == "0123456789" * 60_000
    assert (await locum.ask("x" * 600_000)).error == "limit"
    locum.process.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
    assert (await locum.follow(first, "again")).status == "done"


async def test_a_state_directory_that_cannot_be_written_is_a_clear_error(user):
    (user.home / "a file").touch()
    user.configure(state_dir=str(user.home / "a file/state"), agents={"fake": fake(isolate=False)})
    async with user.stdio() as locum:
        for result in (await locum.ask("hello"), await locum.call("list_models", agent="fake")):
            assert result.status == "done" or "state_dir" in result.text
        assert (await locum.ask("hello")).error == "limit"
