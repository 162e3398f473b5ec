"""`locum forget` deletes the agent's own records too, and private directories that nothing needs."""

import sqlite3
from contextlib import closing

import pytest
from harness import changed_style, fake, steps
from programs import odd

from locum.bridge.agents.records import AgentRecords
from locum.bridge.style.schema import Records

pytestmark = pytest.mark.anyio

SECRET = "the-walrus-is-to-be-forgotten"


def files_under(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def holding(text, folder):
    return [path for path in files_under(folder) if text.encode() in path.read_bytes()]


def size(folder):
    """What files and folders take on a disk with blocks of 4 KB."""
    return sum(max(path.lstat().st_size, 4096) for path in folder.rglob("*"))


@pytest.fixture
def recorded(user):
    """The fake agent keeps its sessions in a private home, and each has a directory of its own."""

    def change(style):
        style["acp"]["dir_per_session"] = True
        style["acp"]["isolate"]["env"] = {"HOME": "{dir}/home"}
        style["records"] = {"files": ["{dir}/home/.fake/sessions/{session}"]}

    user.configure(agents={"fake": fake(style=changed_style(user, change))})


async def ask_and_leave(user, times):
    async with user.stdio() as locum:
        for number in range(times):
            assert (await locum.ask(f"{SECRET} {number} " + "and so on " * 100)).status == "done"


async def test_after_200_asks_are_forgotten_the_state_is_as_small_as_after_one(user, recorded):
    await ask_and_leave(user, 1)
    after_one = size(user.state)
    await ask_and_leave(user, 199)
    assert size(user.state) > 10 * after_one
    assert len((await user.json("forget", "--older-than", 0))["forgotten"]) == 200
    assert holding(SECRET, user.state) == []
    assert size(user.state) <= 1.2 * after_one


async def test_forgetting_harms_no_session_that_a_running_server_has_open(user, recorded):
    async with user.stdio() as locum:
        forgotten = await locum.ask(SECRET)
        await user.run("forget", forgotten.conversation)
        assert holding(SECRET, user.state) == []
        assert (await locum.ask(steps(["call", "search_files", {}]))).status == "done"


async def test_every_session_of_a_conversation_is_forgotten(user):
    def change(style):
        style["records"] = {"files": ["~/.fake/sessions/{session}"]}

    user.configure(agents={"fake": fake(style=changed_style(user, change), forgetful=1)})
    first = await user.json("ask", SECRET)
    await user.run("ask", "-c", first["conversation"], "Again.")
    assert len(holding(SECRET, user.home / ".fake")) == 2
    await user.run("forget", first["conversation"])
    assert holding(SECRET, user.home) == []


async def test_an_agent_whose_style_names_no_records_is_asked_to_delete_the_session(user):
    user.configure(agents={"fake": fake(config=odd("deletes_sessions"))})
    asked = await user.json("ask", SECRET)
    assert (await user.json("forget", asked["conversation"]))["notes"] == []
    assert holding(SECRET, user.home) == []


async def test_a_record_that_cannot_be_deleted_is_named(user):
    asked = await user.json("ask", SECRET)
    [note] = (await user.json("forget", asked["conversation"]))["notes"]
    assert note == "fake's own record may remain. It offers no way to delete a session."


@pytest.mark.parametrize("session", ["", "*", "..", "../other", "[m]ine", "min"])
def test_an_odd_session_id_deletes_no_other_sessions_files(tmp_path, session):
    mine = tmp_path / "sessions/mine"
    other = tmp_path / "other"
    mine.mkdir(parents=True)
    other.touch()
    AgentRecords(Records(files=["{dir}/sessions/{session}"]), {}, tmp_path).delete([session])
    assert mine.exists()
    assert other.exists()


def test_only_the_sessions_own_rows_leave_a_database(tmp_path):
    with closing(sqlite3.connect(tmp_path / "agent.db")) as database:
        with database:
            database.execute("CREATE TABLE message (session_id, text)")
            database.executemany("INSERT INTO message VALUES (?, ?)", [("ours", SECRET), ("the user's", "ours")])
        records = Records(databases=[{"path": "~/agent.db", "columns": ["*.session_id"]}])
        AgentRecords(records, {"HOME": str(tmp_path)}, tmp_path / "private").delete(["ours"])
        assert database.execute("SELECT * FROM message").fetchall() == [("the user's", "ours")]
    assert holding(SECRET, tmp_path) == []
