"""A store that the first release wrote still opens, and its conversations resume. See tests/data/README.md."""

import gzip
import json
import os
import shutil
import sqlite3
from contextlib import closing
from dataclasses import dataclass

import pytest
from harness import TESTS, fake, steps

pytestmark = pytest.mark.anyio
DATA = TESTS / "data/format-1"
OLD_HOME = "/tmp/locum-format-1/home"


@dataclass(frozen=True)
class Stored:
    """A conversation in the store, and how its last turn ended."""

    id: str
    status: str
    answer: str
    turns: int = 1


CHILD = Stored("cfd52665876", "done", "from the child")
CHILD_RESULT = f"status: done | agent: fake | model: small | conversation: {CHILD.id}\n\nfrom the child\n"
PARENT = Stored("cb4bc9701d7", "done", CHILD_RESULT)
TWO_TURNS = Stored("c5222004b5d", "done", "Created 'new.txt'.\n", turns=2)
FAILED = Stored("c825b5cd96b", "failed", "before the crash")
STOPPED = Stored("c5f2caca27d", "stopped", "before the stop")
LONG = Stored("c476d986f24", "done", "añ😀 0123456789\n" * 4000)
KILLED = Stored("caa7becae20", "failed", "")

each_conversation = pytest.mark.parametrize(
    "stored", [TWO_TURNS, PARENT, CHILD, FAILED, STOPPED, LONG, KILLED], ids=lambda stored: stored.id
)


def style_with_the_old_login(user):
    """A session resumes only in its own directory, whose name is a digest of the login's path, among other things."""
    style = json.loads((TESTS / "fake.json").read_text())
    style["login"]["files"] = [f"{OLD_HOME}/.fake/login"]
    path = user.home / "fake.json"
    path.write_text(json.dumps(style))
    return path


def give_the_old_store(user):
    """Copy the store and the agent's sessions into the user's home, as if they had been written there."""
    user.configure(agents={"fake": fake(style=style_with_the_old_login(user))}, allow="edit")
    shutil.copytree(DATA / "sessions", user.home / ".fake/sessions")
    user.state.mkdir(parents=True, mode=0o700)
    path = user.state / "conversations.db"
    path.write_bytes(gzip.decompress((DATA / "conversations.db.gz").read_bytes()))
    path.chmod(0o600)
    with closing(sqlite3.connect(path)) as db, db:
        for column in ("folder", "session_cwd"):
            query = f"UPDATE conversations SET {column} = CAST(replace({column}, ?, ?) AS BLOB)"
            db.execute(query, [os.fsencode(OLD_HOME), os.fsencode(user.home)])


@pytest.fixture(scope="module")
def shared_user(shared_user):
    give_the_old_store(shared_user)
    return shared_user


@pytest.fixture(scope="module")
async def resuming(new_user):
    """A server on a copy of its own, for the tests that add turns."""
    user = new_user()
    give_the_old_store(user)
    async with user.stdio() as locum:
        yield locum


async def get(locum, stored):
    return await locum.call("get_answer", conversation=stored.id)


@each_conversation
async def test_get_answer_gives_the_whole_answer(shared, stored):
    result = await get(shared, stored)
    assert result.status == stored.status
    assert await shared.whole(result) == stored.answer


@each_conversation
async def test_the_log_gives_the_whole_answer(shared_user, stored):
    turns = (await shared_user.json("log", stored.id))["turns"]
    assert len(turns) == stored.turns
    assert turns[-1]["status"] == stored.status
    assert turns[-1]["answer"] == stored.answer


async def test_the_log_lists_who_asked_whom_even_if_it_is_the_first_to_open_the_store(user):
    give_the_old_store(user)
    listed = [(tree["id"], [child["id"] for child in tree["children"]]) for tree in await user.json("log")]
    alone = [(stored.id, []) for stored in (FAILED, STOPPED, LONG, KILLED)]
    assert listed == [(TWO_TURNS.id, []), (PARENT.id, [CHILD.id]), *alone]


async def test_a_transcript_keeps_each_turns_prompt_tool_calls_tokens_and_answer(shared_user):
    transcript = (await shared_user.run("log", TWO_TURNS.id)).stdout
    assert '> fake: [["call", "read_file", {"path": "notes.txt"}], ["spend", 100]]' in transcript
    assert 'read_file(path="notes.txt") -> ok' in transcript
    assert "100 tokens" in transcript
    assert "Deliveries come on Thursdays." in transcript
    assert 'write_file(path="new.txt"' in transcript


async def test_a_turn_keeps_its_model_usage_and_changed_files(shared):
    result = await get(shared, TWO_TURNS)
    assert result.model == "large"
    assert result.usage == {"total_tokens": 30, "cost": 0.3, "currency": "USD"}
    assert result.changed_files == ["new.txt"]


async def test_a_failed_turn_keeps_its_cause_and_its_advice(shared):
    result = await get(shared, FAILED)
    assert result.error == "agent_crashed"
    assert "fake exited with status 3" in result.head
    assert "out of memory" in result.head
    assert "next: Ask again: the conversation will resume." in result.head


async def test_a_stopped_turn_keeps_its_reason(shared):
    assert "reason: stop_agent was called." in (await get(shared, STOPPED)).head


async def test_a_turn_whose_server_was_killed_is_reported_with_what_it_changed(shared):
    result = await get(shared, KILLED)
    assert "restart" in result.head
    assert result.changed_files == ["cut.txt"]


@each_conversation
async def test_a_conversation_resumes_its_session(resuming, stored):
    result = await resuming.ask(steps("report"), conversation=stored.id)
    assert (DATA / "sessions" / result.report["id"]).exists()
    assert len(result.report["history"]) == stored.turns + 1
    assert "note:" not in result.head


async def test_a_resumed_conversation_keeps_its_model_and_effort(user):
    give_the_old_store(user)
    async with user.stdio() as locum:
        report = (await locum.ask(steps("report"), conversation=TWO_TURNS.id)).report
    assert report["model"] == "large"
    assert report["effort"] == "high"
