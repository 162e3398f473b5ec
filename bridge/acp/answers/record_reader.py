"""Reading an agent's own record or log of a session, for the faults that it does not report over ACP."""

import glob
import json
import logging
import re
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from locum.bridge.acp.answers.signs import SignMatch, recognise
from locum.bridge.agents.launch import Launch
from locum.bridge.style.answer_quirks import RecordFile
from locum.bridge.style.template import Expander

log = logging.getLogger(__name__)

MAX_READ_BYTES = 8 * 2**20
SESSION_ID = re.compile(r"[\w-]+")
# A reader of an SQLite file is kept waiting only while its write-ahead log is being reset.
DATABASE_WAIT_SECONDS = 0.2


class RecordReader:
    """Reads what one of an agent's files has gained about a session. A file that cannot be read gives no signs."""

    def __init__(self, record: RecordFile, *, pattern: str, session_id: str) -> None:
        self._record = record
        self._pattern = pattern
        self._session_id = session_id
        self._is_own_file = "{session}" in record.file
        self._mentions_session = re.compile(rf"\b{re.escape(session_id)}\b")
        self._offsets: dict[Path, int] = {}

    @classmethod
    def all_of(cls, launch: Launch, session_id: str) -> list["RecordReader"]:
        if not SESSION_ID.fullmatch(session_id):
            return []  # The agent chose the id, and it goes into a path.
        expander = Expander(launch.env, {"session": session_id})
        readers = []
        for record in launch.agent.style.acp.records:
            pattern = "*".join(glob.escape(expander.text(part)) for part in record.file.split("*"))
            readers.append(cls(record, pattern=pattern, session_id=session_id))
        return readers

    @property
    def is_log(self) -> bool:
        """A log gives each entry once. A database gives the latest entries at every reading."""
        return not self._record.query

    def skip_to_end(self) -> None:
        if not self.is_log:
            return
        for path in self._paths():
            try:
                self._offsets[path] = path.stat().st_size
            except OSError as error:
                log.debug("cannot read %s: %s", path, error)

    def read(self) -> list[SignMatch]:
        lines = []
        for path in self._paths():
            try:
                lines += self._new_lines(path) if self.is_log else self._rows(path)
            except (OSError, sqlite3.Error) as error:
                log.debug("cannot read %s: %s", path, error)
        signs = (recognise(self._record.signs, _entry(line)) for line in lines)
        return [sign for sign in signs if sign]

    def _paths(self) -> list[Path]:
        if self._is_own_file and self._offsets:
            return list(self._offsets)
        return [Path(name) for name in glob.glob(self._pattern)]

    def _new_lines(self, path: Path) -> list[str]:
        size = path.stat().st_size
        offset = self._offsets.get(path, 0)
        if size == offset:
            return []
        if size < offset:
            offset = 0  # The log was started again.
        start = max(offset, size - MAX_READ_BYTES)
        with path.open("rb") as file:
            file.seek(start)
            whole_lines, newline, _ = file.read(size - start).rpartition(b"\n")
        self._offsets[path] = start + len(whole_lines) + len(newline)
        lines = whole_lines.decode(errors="replace").split("\n")
        return [line for line in lines if self._is_own_file or self._mentions_session.search(line)]

    def _rows(self, path: Path) -> list[str]:
        address = f"{path.absolute().as_uri()}?mode=ro"
        with closing(sqlite3.connect(address, uri=True, timeout=DATABASE_WAIT_SECONDS)) as database:
            return [str(row[0]) for row in database.execute(self._record.query, {"session": self._session_id})]


def _entry(line: str) -> Any:
    """A line is JSON, or else pairs such as `level=ERROR message="no room"`."""
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        pairs = re.findall(r'(?<!\S)([\w.]+)=(?:"((?:[^"\\]|\\.)*)"|(\S*))', line)
        return {name.replace(".", "_"): quoted or bare for name, quoted, bare in pairs}
