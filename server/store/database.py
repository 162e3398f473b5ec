"""Conversations and their turns in SQLite, shared safely by several servers."""

import json
import os
import sqlite3
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import anyio

from locum.bridge.errors import LocumError
from locum.server.store.connection import Database
from locum.server.store.locks import TurnLocks
from locum.server.store.records import ByteRange, Conversation, ConversationTree, Excerpt, Exchange, Outcome, StoredTurn

# An answer is kept in pieces, so that reading a page costs the same wherever it lies.
PIECE_BYTES = 2**16
COLUMNS = [column.name for column in fields(Conversation)]
# A path need not be valid UTF-8, so it is kept as bytes.
PATH_COLUMNS = ("folder", "session_cwd")
ALL = -1
CUT_BY_RESTART = LocumError(
    "agent_crashed", "The turn was cut by a restart of the server.", "Ask again in the same conversation to go on."
)


def busy_error(conversation_id: str) -> LocumError:
    return LocumError("busy", f"{conversation_id} has a turn running.", "Wait for it with get_answer, or stop it.")


@dataclass
class OpenTurn:
    """The store's side of a running turn, from `begin_turn` to `finish_turn`."""

    number: int
    conversation: Conversation
    """As it was last stored."""
    previous: StoredTurn | None


class Store:
    """Every query that Locum makes."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._database = Database(directory / "conversations.db")

    def close(self) -> None:
        self._database.close()

    async def find(self, conversation_id: str) -> Conversation | None:
        if not conversation_id.isascii():
            return None
        return await self._database.run(lambda db: _find(db, conversation_id))

    async def started_by(self, parent: str | None, limit: int = ALL) -> list[Conversation]:
        """The newest conversations that `parent` started, oldest first."""
        return await self._database.run(lambda db: _started_by(db, parent, limit))

    async def trees(self, tops: list[Conversation]) -> list[ConversationTree]:
        return await self._database.run(lambda db: [self._tree(db, top) for top in tops])

    async def set_model(self, conversation_id: str, model: str) -> None:
        query = "UPDATE conversations SET model = ? WHERE id = ?"
        await self._database.run(lambda db: db.execute(query, [model, conversation_id]).rowcount)

    async def begin_turn(self, conversation: Conversation, prompt: str, outcome: Outcome) -> OpenTurn:
        """Record a running turn, and its conversation if that is new. The caller must finish the turn."""

        def begin(db: sqlite3.Connection) -> OpenTurn:
            db.execute("BEGIN IMMEDIATE")
            previous = self._require_idle(db, conversation.id)
            stored = _find(db, conversation.id) or _insert(db, conversation)
            query = "INSERT INTO turns (conversation, outcome, prompt) VALUES (?, ?, ?)"
            number = db.execute(query, [conversation.id, _to_json(outcome), prompt]).lastrowid
            assert number
            self._locks.acquire(number)
            try:
                db.commit()
            except BaseException:
                self._locks.release(number)
                raise
            return OpenTurn(number, stored, previous)

        return await self._database.run(begin)

    async def save_turn(self, turn: OpenTurn, conversation: Conversation, outcome: Outcome) -> None:
        """Record what a running turn has done so far, in case a kill cuts it."""
        await self._database.run(lambda db: _save(db, turn, conversation, outcome))
        turn.conversation = conversation

    async def finish_turn(self, turn: OpenTurn, conversation: Conversation, outcome: Outcome, answer: bytes) -> None:
        def finish(db: sqlite3.Connection) -> None:
            _save(db, turn, conversation, outcome)
            starts = range(0, len(answer), PIECE_BYTES)
            pieces = ((turn.number, start, answer[start : start + PIECE_BYTES]) for start in starts)
            db.executemany("INSERT INTO answers (turn, start, piece) VALUES (?, ?, ?)", pieces)

        try:
            with anyio.CancelScope(shield=True):
                await self._database.run(finish)
        finally:
            self._locks.release(turn.number)

    async def last_turn(self, conversation_id: str) -> StoredTurn:
        turns = await self._database.run(lambda db: self._turns(db, conversation_id, limit=1))
        if not turns:
            raise LocumError("unknown_conversation", f"{conversation_id} has just been forgotten.", "Start a new one.")
        return turns[0]

    async def last_answered_turn(self, conversation_id: str) -> StoredTurn | None:
        query = "SELECT max(id) FROM turns JOIN answers ON turn = id WHERE conversation = ?"

        def find(db: sqlite3.Connection) -> StoredTurn | None:
            [number] = db.execute(query, [conversation_id]).fetchone()
            return self._turn(db, number) if number else None

        return await self._database.run(find)

    async def exchanges(self, conversation_id: str) -> list[Exchange]:
        """Every turn of a conversation, whole and oldest first."""

        def read(db: sqlite3.Connection, turn: StoredTurn) -> Exchange:
            [prompt] = db.execute("SELECT prompt FROM turns WHERE id = ?", [turn.number]).fetchone()
            return Exchange(prompt, _answer(db, turn.number, ByteRange()).data.decode(), turn.outcome)

        return await self._database.run(lambda db: [read(db, turn) for turn in self._turns(db, conversation_id)])

    async def answer(self, number: int, part: ByteRange) -> Excerpt:
        return await self._database.run(lambda db: _answer(db, number, part))

    async def forget(self, conversation_id: str) -> list[str]:
        """Delete a conversation and all beneath it, and give their ids."""

        def delete(db: sqlite3.Connection) -> list[str]:
            db.execute("PRAGMA secure_delete = ON")
            db.execute("BEGIN IMMEDIATE")
            ids = [conversation_id]
            for each in ids:
                self._require_idle(db, each)
                ids += [child.id for child in _started_by(db, each)]
                db.execute("DELETE FROM conversations WHERE id = ?", [each])
            db.commit()
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            return ids

        return await self._database.run(delete)

    @cached_property
    def _locks(self) -> TurnLocks:
        return TurnLocks.of(self._directory / "turns.lock")

    def _tree(self, db: sqlite3.Connection, conversation: Conversation) -> ConversationTree:
        outcomes = [turn.outcome for turn in self._turns(db, conversation.id)]
        children = [self._tree(db, child) for child in _started_by(db, conversation.id)]
        return ConversationTree(conversation, outcomes, children)

    def _turns(self, db: sqlite3.Connection, conversation_id: str, limit: int = ALL) -> list[StoredTurn]:
        """The newest turns, oldest first."""
        query = "SELECT id FROM turns WHERE conversation = ? ORDER BY id DESC LIMIT ?"
        rows = db.execute(query, [conversation_id, limit]).fetchall()
        return [self._turn(db, row["id"]) for row in reversed(rows)]

    def _turn(self, db: sqlite3.Connection, number: int) -> StoredTurn:
        # The lock is looked at first: a turn that ends in between has by then recorded how.
        is_alive = self._locks.is_held(number)
        [stored] = db.execute("SELECT outcome FROM turns WHERE id = ?", [number]).fetchone()
        outcome = Outcome.from_json(stored)
        if outcome.status == "running" and not is_alive:
            outcome = outcome.failed_with(CUT_BY_RESTART)
        return StoredTurn(number, outcome)

    def _require_idle(self, db: sqlite3.Connection, conversation_id: str) -> StoredTurn | None:
        """The conversation's last turn, which must have ended."""
        last = next(iter(self._turns(db, conversation_id, limit=1)), None)
        if last and last.outcome.status == "running":
            raise busy_error(conversation_id)
        return last


def _to_json(outcome: Outcome) -> str:
    return json.dumps(outcome.to_document())


def _to_row(conversation: Conversation) -> dict[str, Any]:
    row = dict(vars(conversation))
    return row | {name: os.fsencode(row[name]) for name in PATH_COLUMNS if row[name]}


def _from_row(row: sqlite3.Row) -> Conversation:
    values = {name: row[name] for name in COLUMNS}
    values |= {name: os.fsdecode(row[name]) for name in PATH_COLUMNS if row[name]}
    return Conversation(**values)


def _find(db: sqlite3.Connection, conversation_id: str) -> Conversation | None:
    row = db.execute("SELECT * FROM conversations WHERE id = ?", [conversation_id]).fetchone()
    return _from_row(row) if row else None


def _started_by(db: sqlite3.Connection, parent: str | None, limit: int = ALL) -> list[Conversation]:
    query = "SELECT * FROM conversations WHERE parent IS ? ORDER BY created DESC LIMIT ?"
    return [_from_row(row) for row in reversed(db.execute(query, [parent, limit]).fetchall())]


def _insert(db: sqlite3.Connection, conversation: Conversation) -> Conversation:
    placeholders = ", ".join(f":{name}" for name in COLUMNS)
    db.execute(f"INSERT INTO conversations ({', '.join(COLUMNS)}) VALUES ({placeholders})", _to_row(conversation))
    return conversation


def _save(db: sqlite3.Connection, turn: OpenTurn, conversation: Conversation, outcome: Outcome) -> None:
    db.execute("UPDATE turns SET outcome = ? WHERE id = ?", [_to_json(outcome), turn.number])
    before = _to_row(turn.conversation)
    for name, value in _to_row(conversation).items():
        if value != before[name]:
            # A value that was set from outside meanwhile, as by set_model, stays.
            query = f"UPDATE conversations SET {name} = ? WHERE id = ? AND {name} IS ?"
            db.execute(query, [value, conversation.id, before[name]])


def _answer(db: sqlite3.Connection, number: int, part: ByteRange) -> Excerpt:
    skip = part.offset % PIECE_BYTES
    query = "SELECT piece FROM answers WHERE turn = ? AND start >= ? AND start < ? ORDER BY start"
    pieces = b"".join(piece for [piece] in db.execute(query, [number, part.offset - skip, part.offset + part.size]))
    query = "SELECT start + length(piece) FROM answers WHERE turn = ? ORDER BY start DESC LIMIT 1"
    [total] = db.execute(query, [number]).fetchone() or [0]
    return Excerpt(pieces[skip : skip + part.size], part.offset, total)
