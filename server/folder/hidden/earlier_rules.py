"""Keeps each rule file as it was before an agent changed it, so that the change can lift no rule.

Every record is a file that is written once, so several servers can share them without a lock. None expires:
any may be all that still hides a file, in a folder that is only unmounted or on a branch that is not checked out.
"""

import json
import os
import secrets
import threading
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path

from locum.bridge.errors import LocumError
from locum.bridge.system import files
from locum.bridge.system.cache import digest
from locum.server.folder.matching.path_text import is_within

COMMAND_PREFIX = "command-"


@dataclass(frozen=True)
class RuleTexts:
    """The earlier texts of some rule files, by their paths."""

    texts: Mapping[str, str]
    folder: str | None = None
    """If set, this folder had no other rule files."""

    def lacks(self, path: str) -> bool:
        """Whether this says that there were no rules at `path`."""
        return self.folder is not None and is_within(path, self.folder) and path not in self.texts


class EarlierTexts:
    """Many records, sorted by path, so that their number hardly slows a look-up."""

    def __init__(self, records: Iterable[RuleTexts] = ()) -> None:
        self._texts: dict[str, list[str]] = {}
        self._whole_folders: list[RuleTexts] = []
        for record in records:
            for path, text in record.texts.items():
                self._texts.setdefault(path, []).append(text)
            if record.folder:
                self._whole_folders.append(record)

    def of(self, path: str) -> list[str]:
        texts = self._texts.get(path, [])
        if any(record.lacks(path) for record in self._whole_folders):
            return [*texts, ""]
        return texts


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

    def texts(self) -> EarlierTexts:
        while self._directory.is_dir():
            names = frozenset(name for name in os.listdir(self._directory) if name.endswith(".json"))
            try:
                return _load_all(self._directory, names)
            except FileNotFoundError as error:
                # A record goes when its command ends, and the next listing has those that took its place.
                if os.path.lexists(error.filename):
                    raise _damaged(error.filename) from error
        return EarlierTexts()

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
            running = _Running(self._directory / f"{COMMAND_PREFIX}{secrets.token_hex(8)}.json", now.texts, commands=1)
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


def _save(file: Path, record: RuleTexts) -> None:
    files.write_private(file, json.dumps(asdict(record)))


@lru_cache(maxsize=4)
def _load_all(directory: Path, names: frozenset[str]) -> EarlierTexts:
    of_commands = {name for name in names if name.startswith(COMMAND_PREFIX)}
    records = [_load(f"{directory}/{name}") for name in of_commands]
    records += [_load_lasting(f"{directory}/{name}") for name in names - of_commands]
    return EarlierTexts(records)


@lru_cache(maxsize=65_536)
def _load_lasting(file: str) -> RuleTexts:
    """A command's record is large and soon gone, so only the others are cached."""
    return _load(file)


def _load(file: str) -> RuleTexts:
    try:
        return RuleTexts(**json.loads(Path(file).read_bytes()))
    except (ValueError, TypeError) as error:
        raise _damaged(file) from error


def _damaged(file: str) -> LocumError:
    cause = "A record of earlier ignore files is damaged, so Locum cannot tell what is hidden."
    return LocumError("internal", cause, f"Check the project's ignore files, then delete {file}.")
