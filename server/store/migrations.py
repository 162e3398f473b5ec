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
    for number, stored in db.execute("SELECT id, outcome FROM turns").fetchall():
        outcome = json.loads(stored)
        # Format 1 kept an error's advice as the last line of its cause.
        if outcome["error"] and "\n" in outcome["cause"]:
            outcome["cause"], _, outcome["advice"] = outcome["cause"].rpartition("\n")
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
