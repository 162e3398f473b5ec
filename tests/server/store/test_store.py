"""Conversations that last: across restarts, between servers, and on a disk in trouble."""

import resource
import shutil
import sqlite3
import stat
from contextlib import closing
from types import SimpleNamespace

import pytest
from harness import alive, fake, steps, until

pytestmark = pytest.mark.anyio
REPORT = steps("report")


@pytest.fixture(scope="module")
async def restarted(new_user):
    """A conversation before its server was killed, and on the next server."""
    user = new_user()
    async with user.stdio() as locum:
        first = await locum.ask(steps(["say", "kept"]), model="large", effort="high")
        locum.process.kill()
    async with user.stdio() as locum:
        read = await locum.get(first)
        resumed = await locum.follow(first, REPORT)
    return SimpleNamespace(first=first, read=read, resumed=resumed)


async def test_after_a_restart_an_answer_can_be_read(restarted):
    assert restarted.read.text == restarted.first.text


async def test_after_a_restart_a_conversation_resumes_its_session(restarted):
    assert len(restarted.resumed.report["history"]) == 2
    assert "note:" not in restarted.resumed.head


async def test_a_resumed_conversation_keeps_its_model_and_effort(restarted):
    assert restarted.resumed.report["model"] == "large"
    assert restarted.resumed.report["effort"] == "high"


async def test_a_resumed_conversation_is_still_isolated(restarted):
    assert restarted.resumed.report["argv"][0] == "--no-config"
    assert restarted.resumed.report["params"]["_meta"] == {"isolated": True}


async def test_an_agent_that_has_lost_the_session_is_told_the_history_until_a_turn_succeeds(user):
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
        assert cut.status == status
        assert cut.model == "small"
        assert cut.changed_files == ["new.txt"]
        assert "restart" in cut.head
        assert ("so far" in cut.answer) is kept
        assert len((await locum.follow(running, REPORT)).report["history"]) == 2


async def test_todays_roots_and_allow_apply_to_an_old_conversation(user, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    async with user.stdio("--allow", "edit") as locum:
        first = await locum.ask("hello", access="edit")
    for flags in ([], ["--allow", "edit", "--root", tmp_path / "elsewhere"]):
        async with user.stdio(*flags) as locum:
            assert (await locum.follow(first, "again")).error == "not_allowed"


@pytest.fixture(scope="module")
async def second_server(shared_user, shared):
    """Another server on the store of `shared`."""
    async with shared_user.stdio() as locum:
        yield locum


@pytest.fixture
async def running(shared, tmp_path):
    """A turn that runs in `shared` until the test makes the file `gate`."""
    result = await shared.begin(steps(["say", "A"], ["wait_for", str(tmp_path / "gate")]), "answering")
    yield result
    await shared.stop(result)


async def test_a_turn_that_another_server_runs_can_be_waited_for(second_server, running, tmp_path):
    assert (await second_server.get(running, wait=0)).status == "running"
    (tmp_path / "gate").touch()
    assert (await second_server.get(running)).answer == "A"


async def test_a_conversation_that_runs_in_another_server_takes_no_follow_up(second_server, running):
    assert (await second_server.follow(running, "again")).error == "busy"


async def test_a_turn_that_another_server_runs_can_be_stopped(second_server, running):
    stopped = await second_server.stop(running)
    assert stopped.status == "stopped"
    assert stopped.answer == "A"


async def test_a_running_conversation_cannot_be_forgotten(shared_user, running):
    assert "busy" in (await shared_user.run("forget", running.conversation)).stderr


async def test_two_servers_take_turns_in_one_conversation(shared, second_server):
    first = await shared.ask("hello")
    await second_server.follow(first, "from the second")
    assert "from the second" in (await shared.follow(first, REPORT)).report["history"]


async def test_only_the_user_can_read_the_store(shared_user, shared):
    await shared.ask("hello")
    for path in (shared_user.state, *shared_user.state.glob("conversations.db*")):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path


def files_that_hold(text, folder):
    return [path.name for path in folder.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


async def test_the_store_holds_no_token(user):
    saved = user.home / "token"
    save_token = ["save_token", str(saved)]
    # The agent uses its token, and then crashes with the token on standard error, which is quoted in the store.
    work = steps(save_token, ["call", "search_files", {}], ["complain", "rejected TOKEN"], ["exit", 1])
    async with user.stdio() as locum:
        await locum.call("list_models", agent="fake")
        await locum.ask(work)
        assert files_that_hold(saved.read_text(), user.state) == []
    assert files_that_hold(saved.read_text(), user.state) == []
    assert "conversations.db" in files_that_hold("rejected Bearer", user.state)


async def test_a_store_from_a_newer_locum_is_refused(user):
    await user.run("ask", "hello")
    with closing(sqlite3.connect(user.state / "conversations.db")) as db:
        [version] = db.execute("PRAGMA user_version").fetchone()
        db.execute("PRAGMA user_version = 99")
    assert version >= 1
    assert "newer Locum" in (await user.run("log")).stderr


async def test_on_a_full_disk_an_answer_is_given_but_not_called_done(user, locum):
    first = await locum.ask("hello")
    locum.process.rlimit(resource.RLIMIT_FSIZE, (500_000, resource.RLIM_INFINITY))
    result = await locum.follow(first, steps(["say", "0123456789", 60_000]))
    assert result.error == "limit"
    assert "state_dir" in result.head
    assert await locum.whole(result) == "0123456789" * 60_000
    assert (await locum.ask("x" * 600_000)).error == "limit"
    locum.process.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
    assert (await locum.follow(first, "again")).status == "done"


async def test_a_state_directory_that_cannot_be_written_is_a_clear_error(user):
    (user.home / "a file").touch()
    user.configure(state_dir=str(user.home / "a file/state"), agents={"fake": fake(isolate=False)})
    async with user.stdio() as locum:
        asked = await locum.ask("hello")
        listed = await locum.call("list_models", agent="fake")
        again = await locum.ask("hello")
    assert "state_dir" in asked.text
    assert again.error == "limit"
    if listed.status != "done":
        assert "state_dir" in listed.text
