"""The store's formats, each reached from the one before by a migration. A released migration never changes."""

import json
import logging
import sqlite3

from locum.bridge.errors import LocumError

log = logging.getLogger(__name__)


def _create_format_1(db: sqlite3.Connection) -> None:
    db.execute("""
        CREATE TABLE conversations (
            agent TEXT NOT NULL,
            folder BLOB,
            access TEXT NOT NULL,
            parent TEXT,
            depth INTEGER NOT NULL,
            model TEXT,
            effort TEXT,
            session_id TEXT,
            session_cwd BLOB,
            session_cost REAL NOT NULL,
            id TEXT PRIMARY KEY,
            created REAL NOT NULL
        )""")
    db.execute("""
        CREATE TABLE turns (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            conversation TEXT NOT NULL REFERENCES conversations ON DELETE CASCADE,
            outcome TEXT NOT NULL,
            prompt TEXT NOT NULL
        )""")
    db.execute("""
        CREATE TABLE answers (
            turn INTEGER NOT NULL REFERENCES turns ON DELETE CASCADE,
            start INTEGER NOT NULL,
            piece BLOB NOT NULL,
            PRIMARY KEY (turn, start)
        )""")
    db.execute("CREATE INDEX turns_by_conversation ON turns (conversation, id)")
    db.execute("CREATE INDEX conversations_by_parent ON conversations (parent, created)")


def _upgrade_to_format_2(db: sqlite3.Connection) -> None:
    db.execute("ALTER TABLE conversations ADD COLUMN project BLOB")
    db.execute("ALTER TABLE conversations ADD COLUMN draft TEXT")
    db.execute("UPDATE conversations SET project = folder")
    db.execute("CREATE TABLE stop_requests (turn INTEGER PRIMARY KEY REFERENCES turns ON DELETE CASCADE)")
    db.execute("""
        CREATE TABLE steps (
            turn INTEGER NOT NULL REFERENCES turns ON DELETE CASCADE,
            position INTEGER NOT NULL,
            kind TEXT NOT NULL,
            text TEXT NOT NULL,
            result TEXT NOT NULL,
            PRIMARY KEY (turn, position)
        )""")
    db.execute("""
        CREATE TABLE sessions (
            conversation TEXT NOT NULL REFERENCES conversations ON DELETE CASCADE,
            id TEXT NOT NULL,
            cwd BLOB NOT NULL,
            PRIMARY KEY (conversation, id, cwd)
        )""")
    db.execute("INSERT INTO sessions SELECT id, session_id, session_cwd FROM conversations WHERE session_id NOT NULL")
    turns = "SELECT turns.id, outcome, access FROM turns JOIN conversations ON conversation = conversations.id"
    for number, stored, access in db.execute(turns).fetchall():
        outcome = json.loads(stored) | {"access": access}
        # Format 1 kept an error's advice as the last line of its cause.
        if outcome["error"] and "\n" in outcome["cause"]:
            outcome["cause"], _, outcome["advice"] = outcome["cause"].rpartition("\n")
        # Format 1 kept a turn's calls in its outcome, each as `tool(arguments) -> result`.
        for position, call in enumerate(outcome.pop("calls", [])):
            text, _, result = call.encode(errors="replace").decode().rpartition(" -> ")
            query = "INSERT INTO steps (turn, position, kind, text, result) VALUES (?, ?, 'call', ?, ?)"
            db.execute(query, [number, position, text, result])
        db.execute("UPDATE turns SET outcome = ? WHERE id = ?", [json.dumps(outcome), number])


MIGRATIONS = [_create_format_1, _upgrade_to_format_2]


def migrate(db: sqlite3.Connection) -> None:
    """Bring a store to the newest format. That happens whole or not at all, and in one server at a time."""
    if _format_of(db) == len(MIGRATIONS):
        return
    with db:
        db.execute("BEGIN IMMEDIATE")
        for migration in MIGRATIONS[_format_of(db) :]:
            log.debug("migrating the store: %s", migration.__name__)
            migration(db)
        db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")


def _format_of(db: sqlite3.Connection) -> int:
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    if version > len(MIGRATIONS):
        cause = f"The store has format {version}, so it is from a newer Locum."
        raise LocumError("bad_input", cause, "Upgrade, or set another `state_dir`.")
    return version
