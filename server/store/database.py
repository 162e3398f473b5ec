"""Conversations in SQLite, shared safely by several servers.

A server holds a lock on byte N of `turns.lock` while it runs turn N. The kernel drops the lock however the
server ends, so a turn that is marked as running, with no lock, was cut by a restart.
"""

import fcntl
import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple, fields
from pathlib import Path
from typing import Any

from locum.bridge.errors import LocumError
from locum.bridge.system import files
from locum.server.store.records import Conversation, Outcome

FORMAT_VERSION = 1
SCHEMA = f"""
BEGIN;
CREATE TABLE conversations (
    agent TEXT NOT NULL, folder BLOB, access TEXT NOT NULL, parent TEXT, depth INTEGER NOT NULL, model TEXT,
    effort TEXT, session_id TEXT, session_cwd BLOB, session_cost REAL NOT NULL, id TEXT PRIMARY KEY,
    created REAL NOT NULL
);
CREATE TABLE turns (
    id INTEGER PRIMARY KEY AUTOINCREMENT, conversation TEXT NOT NULL REFERENCES conversations ON DELETE CASCADE,
    outcome TEXT NOT NULL, prompt TEXT NOT NULL
);
CREATE TABLE answers (
    turn INTEGER NOT NULL REFERENCES turns ON DELETE CASCADE, start INTEGER NOT NULL, piece BLOB NOT NULL,
    PRIMARY KEY (turn, start)
);
CREATE INDEX turns_by_conversation ON turns (conversation, id);
CREATE INDEX conversations_by_parent ON conversations (parent, created);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
# An answer is kept in pieces, so that reading a page costs the same wherever it lies.
PIECE_BYTES = 2**16
SAVE_OUTCOME = "UPDATE turns SET outcome = ? WHERE id = ?"
COLUMNS = [column.name for column in fields(Conversation)]
# A path need not be valid UTF-8, so it is kept as bytes.
PATHS = ("folder", "session_cwd")
CUT_BY_RESTART = "The turn was cut by a restart of the server. Ask again in the same conversation to go on."


def _to_column(name: str, value: object) -> object:
    return os.fsencode(value) if name in PATHS and isinstance(value, str) else value


def _to_conversation(row: sqlite3.Row) -> Conversation:
    values: dict[str, Any] = {name: row[name] for name in COLUMNS}
    values |= {name: os.fsdecode(values[name]) for name in PATHS if values[name]}
    return Conversation(**values)


class Store:
    """It opens on first use, so that a server starts even if its disk is in trouble."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._db: sqlite3.Connection | None = None
        self._locks = -1
        self._mine: set[int] = set()

    def close(self) -> None:
        if self._db:
            self._db.close()
        if self._locks >= 0:
            os.close(self._locks)

    def find(self, conversation_id: str) -> Conversation | None:
        if not conversation_id.isascii():
            return None
        with self._using() as db:
            row = db.execute("SELECT * FROM conversations WHERE id = ?", [conversation_id]).fetchone()
        return _to_conversation(row) if row else None

    def started_by(self, parent: str | None, most: int = -1) -> list[Conversation]:
        """The newest conversations that `parent` started, oldest first."""
        query = "SELECT * FROM conversations WHERE parent IS ? ORDER BY created DESC LIMIT ?"
        with self._using() as db:
            return [_to_conversation(row) for row in db.execute(query, [parent, most]).fetchall()[::-1]]

    def update(self, conversation: Conversation, **changes: object) -> None:
        changes = {name: value for name, value in changes.items() if getattr(conversation, name) != value}
        with self._using() as db:
            for name, value in changes.items():
                query = f"UPDATE conversations SET {name} = ? WHERE id = ?"
                db.execute(query, [_to_column(name, value), conversation.id])
                setattr(conversation, name, value)

    def begin(self, conversation: Conversation, prompt: str, outcome: Outcome) -> int:
        """Record a running turn, and give its number. The caller must `finish` it."""
        with self._using() as db:
            db.execute("BEGIN IMMEDIATE")
            self._require_idle(db, conversation.id)
            row = [_to_column(name, value) for name, value in zip(COLUMNS, astuple(conversation), strict=True)]
            db.execute(f"INSERT OR IGNORE INTO conversations VALUES ({', '.join('?' * len(row))})", row)
            query = "INSERT INTO turns (conversation, outcome, prompt) VALUES (?, ?, ?)"
            number = db.execute(query, [conversation.id, json.dumps(vars(outcome)), prompt]).lastrowid or 0
            fcntl.lockf(self._locks, fcntl.LOCK_EX, 1, number)
        self._mine.add(number)
        return number

    def save(self, number: int, outcome: Outcome) -> None:
        """Record what a running turn has done so far, in case a kill cuts it."""
        with self._using() as db:
            db.execute(SAVE_OUTCOME, [json.dumps(vars(outcome)), number])

    def finish(self, number: int, outcome: Outcome, answer: bytes) -> None:
        try:
            with self._using() as db:
                db.execute(SAVE_OUTCOME, [json.dumps(vars(outcome)), number])
                pieces = ((number, at, answer[at : at + PIECE_BYTES]) for at in range(0, len(answer), PIECE_BYTES))
                db.executemany("INSERT INTO answers VALUES (?, ?, ?)", pieces)
        finally:
            self._mine.discard(number)
            fcntl.lockf(self._locks, fcntl.LOCK_UN, 1, number)

    def turns(self, conversation_id: str, most: int = -1) -> list[tuple[int, Outcome]]:
        """The newest turns by number, oldest first."""
        query = "SELECT id FROM turns WHERE conversation = ? ORDER BY id DESC LIMIT ?"
        with self._using() as db:
            numbers = [row[0] for row in db.execute(query, [conversation_id, most])]
            return [(number, self._outcome(db, number)) for number in reversed(numbers)]

    def exchange(self, number: int) -> tuple[str, str]:
        """A turn's prompt and its answer."""
        with self._using() as db:
            [prompt] = db.execute("SELECT prompt FROM turns WHERE id = ?", [number]).fetchone()
        return prompt, self.answer(number, 0, 2**40)[0].decode()

    def answer(self, number: int, offset: int, most: int) -> tuple[bytes, int]:
        """Part of an answer, and the length of the whole."""
        skip = offset % PIECE_BYTES
        with self._using() as db:
            query = "SELECT piece FROM answers WHERE turn = ? AND start >= ? AND start < ? ORDER BY start"
            pieces = b"".join(piece for [piece] in db.execute(query, [number, offset - skip, offset + most]))
            query = "SELECT start + length(piece) FROM answers WHERE turn = ? ORDER BY start DESC LIMIT 1"
            [total] = db.execute(query, [number]).fetchone() or [0]
        return pieces[skip : skip + most], total

    def forget(self, conversation_id: str) -> list[str]:
        """Delete a conversation and all beneath it, and give their ids."""
        ids = [conversation_id]
        with self._using() as db:
            db.execute("PRAGMA secure_delete = ON")
            db.execute("BEGIN IMMEDIATE")
            for each in ids:
                self._require_idle(db, each)
                ids += [row[0] for row in db.execute("SELECT id FROM conversations WHERE parent = ?", [each])]
                db.execute("DELETE FROM conversations WHERE id = ?", [each])
            db.commit()
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        return ids

    def _require_idle(self, db: sqlite3.Connection, conversation_id: str) -> None:
        [last] = db.execute("SELECT max(id) FROM turns WHERE conversation = ?", [conversation_id]).fetchone()
        if last and self._outcome(db, last).status == "running":
            raise LocumError("busy", f"{conversation_id} has a turn running. Wait for it with get_answer, or stop it.")

    def _outcome(self, db: sqlite3.Connection, number: int) -> Outcome:
        # The lock is looked at first: a turn that ends in between has by then recorded how.
        alive = number in self._mine or self._is_locked(number)
        outcome = Outcome(**json.loads(db.execute("SELECT outcome FROM turns WHERE id = ?", [number]).fetchone()[0]))
        if outcome.status == "running" and not alive:
            outcome.fail(LocumError("agent_crashed", CUT_BY_RESTART))
        return outcome

    def _is_locked(self, number: int) -> bool:
        try:
            fcntl.lockf(self._locks, fcntl.LOCK_SH | fcntl.LOCK_NB, 1, number)
        except (BlockingIOError, PermissionError):
            return True
        fcntl.lockf(self._locks, fcntl.LOCK_UN, 1, number)
        return False

    @contextmanager
    def _using(self) -> Iterator[sqlite3.Connection]:
        try:
            self._db = self._db or self._open()
            with self._db:
                yield self._db
        except (sqlite3.Error, OSError) as error:
            advice = "Make room there or make it writable, or set `state_dir` to another place."
            raise LocumError("limit", f"Cannot use the store in {self._directory}: {error}. {advice}") from error

    def _open(self) -> sqlite3.Connection:
        files.make_private(self._directory)
        if self._locks < 0:
            self._locks = os.open(self._directory / "turns.lock", os.O_RDWR | os.O_CREAT, 0o600)
        path = self._directory / "conversations.db"
        fcntl.lockf(self._locks, fcntl.LOCK_EX, 1, 0)  # One server at a time sets up the file.
        try:
            path.touch(mode=0o600)
            db = sqlite3.connect(path, timeout=10)
            db.row_factory = sqlite3.Row
            [version] = db.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                db.close()
                raise LocumError("bad_input", f"{path} is from a newer Locum. Upgrade, or set another `state_dir`.")
            db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON;")
            if version == 0:
                db.executescript(SCHEMA)
            return db
        finally:
            fcntl.lockf(self._locks, fcntl.LOCK_UN, 1, 0)
