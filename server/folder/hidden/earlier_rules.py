"""Keeps each rule file as it was before an agent changed it, so that the change can lift no rule.

Every record is a file that is written once, so several servers can share them without a lock.
"""

import json
import os
import secrets
import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path

from locum.bridge.errors import LocumError
from locum.bridge.system import files
from locum.bridge.system.cache import digest
from locum.server.folder.matching.path_text import is_within


@dataclass(frozen=True)
class RuleTexts:
    """The earlier texts of some rule files, by their paths."""

    texts: Mapping[str, str]
    folder: str | None = None
    """If set, this folder had no other rule files."""

    def text_of(self, path: str) -> str | None:
        if self.folder and is_within(path, self.folder):
            return self.texts.get(path, "")
        return self.texts.get(path)


@dataclass
class _Running:
    """The rule files of a folder in which commands are running."""

    file: Path
    texts: Mapping[str, str]
    commands: int = 0


class EarlierRules:
    """The records in one directory."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._running: dict[str, _Running] = {}
        self._lock = threading.Lock()

    def records(self) -> list[RuleTexts]:
        if not self._directory.is_dir():
            return []
        records = []
        for name in os.listdir(self._directory):
            if name.endswith(".json"):
                with suppress(FileNotFoundError):  # Its command has just ended.
                    records.append(_load(f"{self._directory}/{name}"))
        return records

    def keep(self, path: str, text: str) -> None:
        """From now on, whatever `text` hides as the file at `path` stays hidden."""
        file = self._directory / f"{digest(path, text)}.json"
        if not file.exists():
            _save(file, RuleTexts({path: text}))

    def start_command(self, key: str, now: RuleTexts) -> None:
        """A command may change any rule file, so all are kept until it ends, or for good if the server is killed."""
        with self._lock:
            earlier = self._running.get(key)
            if earlier and earlier.texts == now.texts:
                earlier.commands += 1
                return
            running = _Running(self._directory / f"command-{secrets.token_hex(8)}.json", now.texts, commands=1)
            _save(running.file, now)
            self._running[key] = running
            if earlier:
                running.commands += earlier.commands
                self._keep_changed(earlier, now)
                earlier.file.unlink(missing_ok=True)

    def end_command(self, key: str, now: RuleTexts) -> None:
        """Keep only the files that have changed, so that the user's own edits of the others still count."""
        with self._lock:
            running = self._running.get(key)
            if not running:
                return
            self._keep_changed(running, now)
            running.commands -= 1
            if not running.commands:
                del self._running[key]
                running.file.unlink(missing_ok=True)

    def _keep_changed(self, running: _Running, now: RuleTexts) -> None:
        for path in {*running.texts, *now.texts}:
            before = running.texts.get(path, "")
            if before != now.texts.get(path, ""):
                self.keep(path, before)


def earlier_texts(records: Iterable[RuleTexts], path: str) -> list[str]:
    texts = (record.text_of(path) for record in records)
    return [text for text in texts if text is not None]


def _save(file: Path, record: RuleTexts) -> None:
    files.write_private(file, json.dumps(asdict(record)))


@lru_cache(maxsize=4096)
def _load(file: str) -> RuleTexts:
    try:
        return RuleTexts(**json.loads(Path(file).read_bytes()))
    except (ValueError, TypeError) as error:
        cause = "A record of earlier ignore files is damaged, so Locum cannot tell what is hidden."
        raise LocumError("internal", cause, f"Check the project's ignore files, then delete {file}.") from error
