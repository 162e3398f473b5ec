"""What a conversation knows of the folder's files: the content that it last saw, and which files it made."""

import logging
import os
import threading
from dataclasses import dataclass, field
from pathlib import Path

from locum.server.changes.stored.json_lines import append_lines, read_lines
from locum.server.changes.stored.versions import Change, UnsavableError, digest_of, file_or_link, read_content
from locum.server.folder.matching.path_text import folders_above

log = logging.getLogger(__name__)


@dataclass
class _Facts:
    """The log, replayed."""

    seen: dict[str, str] = field(default_factory=dict)
    """The digest of each file as the agent last read or wrote it."""
    made: dict[str, str] = field(default_factory=dict)
    """The digest of each file that the agent created, as its edit tools left it. It is empty for a command's."""
    commands: dict[str, str] = field(default_factory=dict)
    """The end of each command by its start, in nanoseconds."""


class KnownFiles:
    """Kept in a log, so that it outlasts a restart. Any thread may use it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._loaded: _Facts | None = None

    def last_seen(self, name: str) -> str | None:
        return self._facts().seen.get(name)

    def note_seen(self, digests: dict[str, str]) -> None:
        self._add("seen", digests)

    def note_edits(self, changes: list[Change]) -> None:
        made = {}
        for change in changes:
            after = file_or_link(change.after)
            if after and (change.before is None or self._is_under_made(change.name)):
                made[change.name] = after.digest
        self._add("made", made)

    def note_command(self, created: list[str], started: int, ended: int) -> None:
        self._add("made", dict.fromkeys(created, ""))
        if self._facts().made:
            self._add("commands", {str(started): str(ended)})

    def is_own_work(self, root: Path, path: Path) -> bool:
        """Whether the conversation made the file, and nobody else has changed it since.

        The user may well put a real key into a config file that an agent made.
        """
        if not path.is_relative_to(root) or not self._is_under_made(name := str(path.relative_to(root))):
            return False
        facts = self._facts()
        try:
            status = os.lstat(path)
            if any(int(start) <= status.st_ctime_ns <= int(end) for start, end in list(facts.commands.items())):
                return True
            return digest_of(read_content(path, status)) == facts.made.get(name)
        except FileNotFoundError:
            return name in facts.made
        except (OSError, UnsavableError):
            return False

    def _is_under_made(self, name: str) -> bool:
        made = self._facts().made
        return any(each in made for each in (name, *folders_above(name)))

    def _facts(self) -> _Facts:
        with self._lock:
            if self._loaded is None:
                self._loaded = _Facts()
                for kind, values in read_lines(self._path):
                    getattr(self._loaded, kind).update(values)
            return self._loaded

    def _add(self, kind: str, values: dict[str, str]) -> None:
        known: dict[str, str] = getattr(self._facts(), kind)
        with self._lock:
            if values.items() <= known.items():
                return
            known.update(values)
            try:
                append_lines(self._path, [[kind, values]])
            except OSError as error:
                # All that a later turn loses by this is that it must read the file again.
                log.warning("Cannot record what the agent knows: %s", error.strerror)
