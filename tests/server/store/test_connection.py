"""A store that another process has locked, that is damaged, or that a later version has written to."""

import sqlite3
from contextlib import closing

import anyio
import pytest
from harness import steps

pytestmark = pytest.mark.anyio


def open_store(user):
    return closing(sqlite3.connect(user.state / "conversations.db", isolation_level=None))


async def test_while_another_process_holds_the_write_lock_other_calls_go_on_and_the_ask_waits(user):
    results = []

    async def ask():
        results.append(await locum.ask("second"))

    async with user.stdio(mode="legacy") as locum:
        first = await locum.ask(steps(["say", "first"]))
        with open_store(user) as db:
            db.execute("BEGIN IMMEDIATE")
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(ask)
                for _ in range(20):
                    await locum.client.session.send_ping()
                    assert (await locum.get(first)).answer == "first"
                assert results == []
                db.rollback()
    assert results[0].status == "done"


async def test_a_lock_that_is_never_released_is_named_as_the_cause(user, locum):
    await locum.ask("hello")
    with open_store(user) as db:
        db.execute("BEGIN IMMEDIATE")
        result = await locum.ask("hello")
    assert result.error == "busy"
    assert "Another process has held the lock" in result.head


async def test_a_damaged_store_is_named_as_the_cause(user):
    user.state.mkdir(parents=True)
    (user.state / "conversations.db").write_text("not a database " * 100)
    result = await user.json("ask", "hello")
    assert "is damaged" in result["message"]
    assert "Make room" not in result["message"]


async def test_a_stored_turn_with_an_unknown_field_is_read(user, locum):
    first = await locum.ask(steps(["say", "kept"]))
    with open_store(user) as db:
        db.execute("UPDATE turns SET outcome = json_set(outcome, '$.mood', 'calm', '$.usage.pixels', 3)")
    assert (await locum.get(first)).answer == "kept"
