"""The SQLite file: opened on first use, and worked on off the event loop, one query at a time."""

import logging
import sqlite3
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import anyio
from anyio import to_thread

from locum.bridge.errors import LocumError
from locum.bridge.system import files
from locum.server.store.migrations import migrate
from locum.server.store.mounts import is_on_network

log = logging.getLogger(__name__)

T = TypeVar("T")
MAX_LOCKED_SECONDS = 10
FIRST_RETRY_SECONDS = 0.001
LONGEST_RETRY_SECONDS = 0.05
WITH_WRITE_AHEAD_LOG = "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
WITH_ROLLBACK_JOURNAL = "PRAGMA journal_mode = TRUNCATE; PRAGMA synchronous = FULL;"
LOCKED = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL)
DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


class StoreConnection:
    """One connection to the file. It opens late, so that a server starts even if its disk is in trouble."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._db: sqlite3.Connection | None = None
        self._one_thread = anyio.CapacityLimiter(1)

    async def run(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Run `work` in a thread, and commit what it wrote. It is tried again while another process has a lock.

        The wait is here and not in SQLite, so that reads go on while a write waits.
        """
        deadline = time.monotonic() + MAX_LOCKED_SECONDS
        pause = FIRST_RETRY_SECONDS
        while True:
            try:
                return await to_thread.run_sync(self._run, work, limiter=self._one_thread)
            except (sqlite3.Error, OSError) as error:
                if _code_of(error) not in LOCKED or time.monotonic() > deadline:
                    log.warning("the store failed: %r", error)
                    raise self._explain(error) from error
            await anyio.sleep(pause)
            pause = min(2 * pause, LONGEST_RETRY_SECONDS)

    async def check(self) -> None:
        finding = await self.run(lambda db: db.execute("PRAGMA quick_check(1)").fetchone()[0])
        if finding != "ok":
            raise self._damaged(finding.splitlines()[-1])

    def close(self) -> None:
        if self._db:
            self._db.close()

    def _run(self, work: Callable[[sqlite3.Connection], T]) -> T:
        self._db = self._db or self._open()
        with self._db:
            return work(self._db)

    def _open(self) -> sqlite3.Connection:
        files.make_private(self.path.parent)
        # Opening and closing the file would drop the locks of this process's other connections to it.
        if not self.path.exists():
            self.path.touch(mode=0o600)
        db = sqlite3.connect(self.path, timeout=0, check_same_thread=False)
        try:
            db.row_factory = sqlite3.Row
            # A write-ahead log needs memory that all users of the file share, which two machines cannot have.
            db.executescript(WITH_ROLLBACK_JOURNAL if is_on_network(self.path.parent) else WITH_WRITE_AHEAD_LOG)
            # What is deleted or replaced is overwritten, so that a forgotten conversation leaves no trace.
            db.executescript("PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON;")
            migrate(db)
        except BaseException:
            db.close()
            raise
        return db

    def _explain(self, error: Exception) -> LocumError:
        if _code_of(error) in LOCKED:
            cause = f"Another process has held the lock on the store {self.path} for {MAX_LOCKED_SECONDS} s."
            return LocumError("busy", cause, "Close the program that has that file open, then try again.")
        if _code_of(error) in DAMAGED:
            return self._damaged(error)
        advice = "Make room there or make it writable, or set `state_dir` to another place."
        return LocumError("limit", f"Cannot use the store in {self.path.parent}: {error}.", advice)

    def _damaged(self, finding: object) -> LocumError:
        advice = "Restore it from a backup, or move it away to start an empty one."
        return LocumError("bad_input", f"The store {self.path} is damaged: {finding}.", advice)


def _code_of(error: Exception) -> int:
    """SQLite's primary result code, which is the low byte of its extended one."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
