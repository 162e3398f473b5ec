"""Deleting an agent's own record of sessions, from the files and databases that its style names."""

import glob
import logging
import os
import sqlite3
from collections.abc import Collection, Mapping
from contextlib import closing
from fnmatch import fnmatchcase
from pathlib import Path

from locum.bridge.agents.launch import Launch
from locum.bridge.style.schema import Records
from locum.bridge.style.template import Expander
from locum.bridge.system import files

log = logging.getLogger(__name__)

SHORT_ID_LENGTH = 8
BUSY_SECONDS = 2
ALL_COLUMNS = """
    SELECT tables.name, columns.name FROM sqlite_master AS tables, pragma_table_info(tables.name) AS columns
    WHERE tables.type = 'table' AND tables.sql NOT LIKE 'CREATE VIRTUAL%'
"""


class AgentRecords:
    """The records of the sessions that ran with one private directory. Methods block, and may raise OSError."""

    def __init__(self, records: Records, env: Mapping[str, str], directory: Path) -> None:
        self._records = records
        self._directory = directory
        # A bracket in the user's paths must not act as a wildcard.
        literal_env = {name: glob.escape(value) for name, value in env.items()}
        self._expander = Expander(literal_env, {"dir": glob.escape(str(directory))})

    def delete(self, session_ids: Collection[str]) -> None:
        for pattern in self._records.files:
            for path in _files_of(self._expander.text(pattern), session_ids):
                files.remove(path)
        for database in self._records.databases:
            for path in self._find(database.path):
                try:
                    self._delete_rows(path, database.columns, session_ids)
                except sqlite3.Error as error:
                    raise OSError(f"{path}: {error}") from error

    def delete_logs(self) -> None:
        for pattern in self._records.logs:
            for path in self._find(pattern):
                if path.is_relative_to(self._directory):
                    files.remove(path)

    def _find(self, pattern: str) -> list[Path]:
        return [Path(found) for found in _glob(self._expander.text(pattern))]

    def _delete_rows(self, path: Path, columns: list[str], session_ids: Collection[str]) -> None:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True, timeout=BUSY_SECONDS)) as database:
            database.execute("PRAGMA secure_delete = ON")
            database.execute("PRAGMA foreign_keys = ON")
            database.execute("CREATE TEMP TABLE doomed (id PRIMARY KEY)")
            with database:
                database.executemany("INSERT OR IGNORE INTO doomed VALUES (?)", [(each,) for each in session_ids])
            with database:
                database.execute("BEGIN IMMEDIATE")
                database.execute("PRAGMA defer_foreign_keys = ON")
                for table, column in database.execute(ALL_COLUMNS).fetchall():
                    if any(fnmatchcase(f"{table}.{column}", pattern) for pattern in columns):
                        database.execute(f'DELETE FROM main."{table}" WHERE "{column}" IN temp.doomed')
            # Free pages still hold what the agent itself overwrote. A database of the user's may be too large for this.
            if path.is_relative_to(self._directory):
                database.execute("VACUUM")
            database.execute("PRAGMA main.wal_checkpoint(TRUNCATE)")


def delete_unused(launch: Launch, session_ids: Collection[str]) -> None:
    """Delete the records of sessions that were never prompted. They hold no prompt, so a failure is only logged."""
    if not launch.agent.style.records:
        return
    try:
        AgentRecords(launch.agent.style.records, launch.agent.env, launch.directory).delete(session_ids)
    except OSError as error:
        log.debug("Cannot delete the unused sessions of %s: %s", launch.agent.name, error)


def _glob(pattern: str) -> list[str]:
    """A pattern is relative if a variable in it was unset, and would then match a project's files."""
    return glob.glob(pattern) if os.path.isabs(pattern) else []


def _files_of(pattern: str, session_ids: Collection[str]) -> list[Path]:
    """The folders are listed once, however many sessions there are. An id is never made into a path."""
    candidates = _glob(pattern.replace("{session}", "*").replace("{short}", "*"))
    found = []
    for session_id in filter(None, session_ids):
        short = session_id[:SHORT_ID_LENGTH]
        own = pattern.replace("{session}", glob.escape(session_id)).replace("{short}", glob.escape(short))
        found += [Path(path) for path in candidates if short in path and fnmatchcase(path, own)]
    return found
