"""Conversations and their turns in SQLite, shared safely by several servers."""

import os
import sqlite3
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import anyio

from locum.bridge.agents.session_record import SessionRecord
from locum.bridge.errors import LocumError
from locum.server.store.connection import StoreConnection
from locum.server.store.locks import TurnLocks
from locum.server.store.records import (
    RECENT_STEPS,
    ByteRange,
    Conversation,
    ConversationTree,
    Excerpt,
    Exchange,
    Outcome,
    Step,
    StoredTurn,
)

# An answer is kept in pieces, so that reading a page costs the same wherever it lies.
PIECE_BYTES = 2**16
COLUMNS = [column.name for column in fields(Conversation)]
# A path need not be valid UTF-8, so it is kept as bytes.
PATH_COLUMNS = ("folder", "project", "session_cwd")
GRANTED_COLUMNS = ("folder", "project", "access", "draft")
ALL = -1
PROMPT_START_CHARACTERS = 400
CUT_BY_RESTART = LocumError(
    "agent_crashed", "The turn was cut by a restart of the server.", "Ask again in the same conversation to go on."
)
FORGOTTEN = LocumError("unknown_conversation", "The conversation has just been forgotten.", "Start a new one.")


def busy_error(conversation_id: str) -> LocumError:
    advice = "Wait for it (get_answer or `locum log -f`), or stop it (stop_agent or `locum stop`), then ask again."
    return LocumError("busy", f"{conversation_id} has a turn running.", advice)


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
        self._connection = StoreConnection(directory / "conversations.db")

    def close(self) -> None:
        self._connection.close()

    async def conversation(self, conversation_id: str) -> Conversation | None:
        return await self._connection.run(lambda db: _find(db, conversation_id))

    async def with_prefix(self, prefix: str, *, parent: str | None) -> list[Conversation]:
        """The conversations whose ids start so. With `parent`, only those that it started."""
        if not prefix.isascii():
            return []
        condition = "id >= :prefix AND id < :prefix || '~' AND (:parent IS NULL OR parent = :parent)"
        return await self._connection.run(lambda db: _select(db, condition, prefix=prefix, parent=parent))

    async def top_level_in(self, roots: list[str], limit: int) -> list[Conversation]:
        """The newest top-level conversations in or beneath `roots`, oldest first. With no roots, those of none."""
        conditions = []
        values: dict[str, bytes] = {}
        for index, root in enumerate(map(os.fsencode, roots)):
            folder = root.rstrip(b"/") + b"/"
            conditions.append(f"project = :root{index} OR substr(project, 1, {len(folder)}) = :folder{index}")
            values |= {f"root{index}": root, f"folder{index}": folder}
        condition = f"parent IS NULL AND ({' OR '.join(conditions) or 'project IS NULL'})"
        return await self._connection.run(lambda db: _select(db, condition, limit, **values))

    async def started_by(self, parent: str | None, limit: int = ALL) -> list[Conversation]:
        """The newest conversations that `parent` started, oldest first."""
        return await self._connection.run(lambda db: _started_by(db, parent, limit))

    async def trees(self, tops: list[Conversation]) -> list[ConversationTree]:
        """A conversation that another process has forgotten meanwhile is left out."""
        return await self._connection.run(lambda db: self._trees(db, tops))

    async def tree(self, top: Conversation) -> ConversationTree:
        trees = await self.trees([top])
        if not trees:
            raise FORGOTTEN.copy()
        return trees[0]

    async def set_model(self, conversation_id: str, model: str) -> None:
        query = "UPDATE conversations SET model = ? WHERE id = ?"
        await self._connection.run(lambda db: db.execute(query, [model, conversation_id]).rowcount)

    async def begin_turn(self, conversation: Conversation, prompt: str, outcome: Outcome) -> OpenTurn:
        """Record a running turn, and its conversation as granted to that turn. The caller must finish the turn."""

        def begin(db: sqlite3.Connection) -> OpenTurn:
            db.execute("BEGIN IMMEDIATE")
            previous = self._require_idle(db, conversation.id)
            before = _find(db, conversation.id) or _insert(db, conversation)
            stored = replace(before, **{name: getattr(conversation, name) for name in GRANTED_COLUMNS})
            _update(db, before, stored)
            query = "INSERT INTO turns (conversation, outcome, prompt) VALUES (?, ?, ?)"
            number = db.execute(query, [conversation.id, outcome.to_json(), prompt]).lastrowid
            assert number
            self._locks.acquire(number)
            try:
                db.commit()
            except BaseException:
                self._locks.release(number)
                raise
            return OpenTurn(number, stored, previous)

        return await self._connection.run(begin)

    async def save_turn(
        self,
        turn: OpenTurn,
        conversation: Conversation,
        outcome: Outcome,
        *,
        steps: list[Step],
        session: SessionRecord | None = None,
    ) -> None:
        """Record what a running turn has done so far, for whoever follows it and in case a kill cuts it."""

        def save(db: sqlite3.Connection) -> None:
            _save_turn(db, turn.number, outcome, steps=steps)
            _update(db, turn.conversation, conversation)
            if session:
                query = "INSERT OR IGNORE INTO sessions (conversation, id, cwd) VALUES (?, ?, ?)"
                db.execute(query, [conversation.id, session.id, os.fsencode(session.cwd)])

        await self._connection.run(save)
        turn.conversation = conversation

    async def finish_turn(
        self, turn: OpenTurn, conversation: Conversation, outcome: Outcome, *, steps: list[Step], answer: bytes
    ) -> None:
        def finish(db: sqlite3.Connection) -> None:
            _save_turn(db, turn.number, outcome, steps=steps)
            _update(db, turn.conversation, conversation)
            starts = range(0, len(answer), PIECE_BYTES)
            pieces = ((turn.number, start, answer[start : start + PIECE_BYTES]) for start in starts)
            db.executemany("INSERT INTO answers (turn, start, piece) VALUES (?, ?, ?)", pieces)

        try:
            with anyio.CancelScope(shield=True):
                await self._connection.run(finish)
        finally:
            self._locks.release(turn.number)

    async def last_turn(self, conversation_id: str) -> StoredTurn:
        turns = await self._connection.run(lambda db: self._turns(db, conversation_id, limit=1))
        if not turns:
            raise FORGOTTEN.copy()
        return turns[0]

    async def turn(self, number: int) -> StoredTurn:
        return await self._connection.run(lambda db: self._turn(db, number))

    async def request_stop(self, number: int) -> None:
        query = "INSERT OR IGNORE INTO stop_requests (turn) VALUES (?)"
        await self._connection.run(lambda db: db.execute(query, [number]).rowcount)

    async def is_stop_requested(self, number: int) -> bool:
        query = "SELECT turn FROM stop_requests WHERE turn = ?"
        return await self._connection.run(lambda db: bool(db.execute(query, [number]).fetchall()))

    async def steps(self, number: int, *, start: int) -> list[Step]:
        return await self._connection.run(lambda db: _steps(db, number, start=start))

    async def recent_steps(self, number: int) -> list[Step]:
        return await self._connection.run(lambda db: _steps(db, number, limit=RECENT_STEPS))

    async def last_answered_turn(self, conversation_id: str) -> StoredTurn | None:
        query = "SELECT max(id) FROM turns JOIN answers ON turn = id WHERE conversation = ?"

        def find(db: sqlite3.Connection) -> StoredTurn | None:
            [number] = db.execute(query, [conversation_id]).fetchone()
            return self._turn(db, number) if number else None

        return await self._connection.run(find)

    async def exchanges(self, conversation_id: str) -> list[Exchange]:
        """Every turn of a conversation, whole and oldest first."""

        def read(db: sqlite3.Connection, turn: StoredTurn) -> Exchange:
            [prompt] = db.execute("SELECT prompt FROM turns WHERE id = ?", [turn.number]).fetchone()
            answer = _answer(db, turn.number, ByteRange()).data.decode()
            return Exchange(prompt=prompt, steps=_steps(db, turn.number), answer=answer, outcome=turn.outcome)

        return await self._connection.run(lambda db: [read(db, turn) for turn in self._turns(db, conversation_id)])

    async def answer(self, number: int, part: ByteRange) -> Excerpt:
        return await self._connection.run(lambda db: _answer(db, number, part))

    async def sessions(self) -> list[SessionRecord]:
        return await self._connection.run(_sessions)

    async def forget(self, conversation_ids: list[str]) -> tuple[list[str], list[SessionRecord]]:
        """Delete conversations and all beneath them, and give the ids and the sessions of all those."""

        def delete(db: sqlite3.Connection) -> tuple[list[str], list[SessionRecord]]:
            db.execute("BEGIN IMMEDIATE")
            ids = list(conversation_ids)
            sessions = []
            for each in ids:  # The list grows by each one's children.
                self._require_idle(db, each)
                for in_draft in _select(db, "draft = :id", id=each):
                    self._require_idle(db, in_draft.id)
                ids += [child.id for child in _started_by(db, each)]
                sessions += _sessions(db, "conversation = :id", id=each)
                db.execute("DELETE FROM conversations WHERE id = ?", [each])
            return ids, sessions

        return await self._connection.run(delete)

    async def check(self) -> None:
        """Read the whole store, and raise if it is damaged or cannot be used."""
        await self._connection.check()

    async def shrink(self) -> None:
        """Give back the room of what was deleted, and empty the log that still holds it."""
        await self._connection.run(lambda db: db.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE);").close())

    @cached_property
    def _locks(self) -> TurnLocks:
        return TurnLocks.of(self._directory / "turns.lock")

    def _trees(self, db: sqlite3.Connection, conversations: list[Conversation]) -> list[ConversationTree]:
        trees = []
        for conversation in conversations:
            outcomes = [turn.outcome for turn in self._turns(db, conversation.id)]
            if not outcomes:
                continue
            children = self._trees(db, _started_by(db, conversation.id))
            start = _prompt_start(db, conversation.id)
            trees.append(ConversationTree(conversation, prompt_start=start, outcomes=outcomes, children=children))
        return trees

    def _turns(self, db: sqlite3.Connection, conversation_id: str, limit: int = ALL) -> list[StoredTurn]:
        """The newest turns, oldest first."""
        query = "SELECT id FROM turns WHERE conversation = ? ORDER BY id DESC LIMIT ?"
        rows = db.execute(query, [conversation_id, limit]).fetchall()
        return [self._turn(db, row["id"]) for row in reversed(rows)]

    def _turn(self, db: sqlite3.Connection, number: int) -> StoredTurn:
        # The lock is looked at first: a turn that ends in between has by then recorded how.
        is_alive = self._locks.is_held(number)
        row = db.execute("SELECT outcome FROM turns WHERE id = ?", [number]).fetchone()
        if not row:
            raise FORGOTTEN.copy()
        outcome = Outcome.from_json(row["outcome"])
        if outcome.status == "running" and not is_alive:
            outcome = outcome.failed_with(CUT_BY_RESTART)
        return StoredTurn(number, outcome)

    def _require_idle(self, db: sqlite3.Connection, conversation_id: str) -> StoredTurn | None:
        """The conversation's last turn, which must have ended."""
        last = next(iter(self._turns(db, conversation_id, limit=1)), None)
        if last and last.outcome.status == "running":
            raise busy_error(conversation_id)
        return last


def _to_row(conversation: Conversation) -> dict[str, Any]:
    row = dict(vars(conversation))
    return row | {name: os.fsencode(row[name]) for name in PATH_COLUMNS if row[name]}


def _from_row(row: sqlite3.Row) -> Conversation:
    values = {name: row[name] for name in COLUMNS}
    values |= {name: os.fsdecode(row[name]) for name in PATH_COLUMNS if row[name]}
    return Conversation(**values)


def _select(db: sqlite3.Connection, condition: str, limit: int = ALL, **values: object) -> list[Conversation]:
    """The newest conversations that meet `condition`, oldest first."""
    query = f"SELECT * FROM conversations WHERE {condition} ORDER BY created DESC LIMIT {limit}"
    return [_from_row(row) for row in reversed(db.execute(query, values).fetchall())]


def _find(db: sqlite3.Connection, conversation_id: str) -> Conversation | None:
    return next(iter(_select(db, "id = :id", id=conversation_id)), None)


def _started_by(db: sqlite3.Connection, parent: str | None, limit: int = ALL) -> list[Conversation]:
    return _select(db, "parent IS :parent", limit, parent=parent)


def _prompt_start(db: sqlite3.Connection, conversation_id: str) -> str:
    query = "SELECT substr(prompt, 1, ?) FROM turns WHERE conversation = ? ORDER BY id LIMIT 1"
    row = db.execute(query, [PROMPT_START_CHARACTERS, conversation_id]).fetchone()
    return str(row[0]) if row else ""


def _insert(db: sqlite3.Connection, conversation: Conversation) -> Conversation:
    placeholders = ", ".join(f":{name}" for name in COLUMNS)
    db.execute(f"INSERT INTO conversations ({', '.join(COLUMNS)}) VALUES ({placeholders})", _to_row(conversation))
    return conversation


def _update(db: sqlite3.Connection, stored: Conversation, conversation: Conversation) -> None:
    before = _to_row(stored)
    for name, value in _to_row(conversation).items():
        if value != before[name]:
            # A value that was set from outside meanwhile, as by set_model, stays.
            query = f"UPDATE conversations SET {name} = ? WHERE id = ? AND {name} IS ?"
            db.execute(query, [value, conversation.id, before[name]])


def _sessions(db: sqlite3.Connection, condition: str = "TRUE", **values: object) -> list[SessionRecord]:
    query = "SELECT agent, sessions.id, cwd FROM sessions JOIN conversations ON conversation = conversations.id"
    rows = db.execute(f"{query} WHERE {condition}", values)
    return [SessionRecord(agent, session_id, Path(os.fsdecode(cwd))) for agent, session_id, cwd in rows]


def _save_turn(db: sqlite3.Connection, number: int, outcome: Outcome, *, steps: list[Step]) -> None:
    db.execute("UPDATE turns SET outcome = ? WHERE id = ?", [outcome.to_json(), number])
    query = "REPLACE INTO steps (turn, position, kind, text, result) VALUES (:turn, :position, :kind, :text, :result)"
    db.executemany(query, [vars(step) | {"turn": number} for step in steps])


def _steps(db: sqlite3.Connection, number: int, *, start: int = 0, limit: int = ALL) -> list[Step]:
    """A turn's last steps from position `start` on, in order."""
    query = "SELECT position, kind, text, result FROM steps WHERE turn = ? AND position >= ? ORDER BY 1 DESC LIMIT ?"
    return [Step(**row) for row in reversed(db.execute(query, [number, start, limit]).fetchall())]


def _answer(db: sqlite3.Connection, number: int, part: ByteRange) -> Excerpt:
    skip = part.offset % PIECE_BYTES
    query = "SELECT piece FROM answers WHERE turn = ? AND start >= ? AND start < ? ORDER BY start"
    pieces = b"".join(piece for [piece] in db.execute(query, [number, part.offset - skip, part.offset + part.size]))
    query = "SELECT start + length(piece) FROM answers WHERE turn = ? ORDER BY start DESC LIMIT 1"
    [total] = db.execute(query, [number]).fetchone() or [0]
    return Excerpt(pieces[skip : skip + part.size], part.offset, total)
