"""Deleting an agent's own record of sessions, from the files and databases that its style names."""

import glob
import json
import logging
import os
import sqlite3
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, contextmanager
from fnmatch import fnmatchcase
from pathlib import Path

from locum.bridge.agents.launch import Launch
from locum.bridge.style.schema import Records
from locum.bridge.style.template import Expander
from locum.bridge.system import files

log = logging.getLogger(__name__)

SHORT_ID_LENGTH = 8
BUSY_SECONDS = 2
EMPTY_THE_LOG = "PRAGMA wal_checkpoint(TRUNCATE)"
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
                with _opened(path) as connection:
                    _delete_rows(connection, database.columns, session_ids)

    def wipe_leftovers(self) -> None:
        """Deleted sessions live on in logs, and in a database's free pages. Only the private directory is wiped."""
        for pattern in self._records.logs:
            for path in filter(self._is_private, self._find(pattern)):
                files.remove(path)
        for database in self._records.databases:
            for path in filter(self._is_private, self._find(database.path)):
                with _opened(path) as connection:
                    connection.execute("VACUUM")
                    connection.execute(EMPTY_THE_LOG)

    def _find(self, pattern: str) -> list[Path]:
        return [Path(found) for found in _glob(self._expander.text(pattern))]

    def _is_private(self, path: Path) -> bool:
        return path.resolve().is_relative_to(self._directory.resolve())


@contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True, timeout=BUSY_SECONDS)) as connection:
            yield connection
    except sqlite3.Error as error:
        raise OSError(f"{path}: {error}") from error


def _delete_rows(connection: sqlite3.Connection, patterns: list[str], session_ids: Collection[str]) -> None:
    """A database that has none of the sessions is only read."""
    ids = [json.dumps(list(session_ids))]
    selections = []
    for table, column in connection.execute(ALL_COLUMNS).fetchall():
        if any(fnmatchcase(f"{table}.{column}", pattern) for pattern in patterns):
            rows = f'FROM "{table}" WHERE "{column}" IN (SELECT value FROM json_each(?))'
            if connection.execute(f"SELECT 1 {rows} LIMIT 1", ids).fetchall():
                selections.append(rows)
    if not selections:
        return
    connection.execute("PRAGMA secure_delete = ON")
    connection.execute("PRAGMA foreign_keys = ON")
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        connection.execute("PRAGMA defer_foreign_keys = ON")
        for rows in selections:
            connection.execute(f"DELETE {rows}", ids)
    connection.execute(EMPTY_THE_LOG)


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
