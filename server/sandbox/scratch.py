"""Each conversation's private temp and cache, which outlast its commands."""

import logging
import os
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from locum.bridge.system import files, locks
from locum.bridge.system.cache import digest

log = logging.getLogger(__name__)

MAX_IDLE_SECONDS = 3 * 24 * 3600
MAX_TOTAL_BYTES = 5 * 10**9
BLOCK_BYTES = 512


@dataclass(frozen=True)
class Scratch:
    """One conversation's folder. Its commands can write only to `temp`, `cache` and `home`."""

    path: Path

    @classmethod
    def of(cls, state_dir: Path, conversation: str) -> "Scratch":
        return cls(_all_scratch(state_dir) / digest(conversation))

    @property
    def temp(self) -> Path:
        return self.path / "tmp"

    @property
    def cache(self) -> Path:
        return self.path / "cache"

    @property
    def home(self) -> Path:
        """Used where the sandbox cannot cover the user's home with an empty one."""
        return self.path / "home"

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Make the folders, and keep every server from expiring them."""
        lock = locks.use_directory(self.path)
        try:
            for folder in (self.temp, self.cache, self.home):
                files.make_private(folder)
                folder.chmod(stat.S_IRWXU)  # The last command may have changed the mode.
            os.utime(self.path)
            yield
        finally:
            lock.release()

    def keep(self, text: str) -> Path:
        """A file that holds `text`, which no command can change."""
        path = self.path / "files" / digest(text)
        if not path.exists():
            files.make_private(path.parent)
            files.write_atomically(path, os.fsencode(text), mode=0o600)
        return path


def forget(state_dir: Path, conversation: str) -> None:
    """Delete a conversation's private temp and cache. This blocks."""
    files.remove(Scratch.of(state_dir, conversation).path)


def expire(state_dir: Path, max_bytes: int = MAX_TOTAL_BYTES) -> None:
    """Delete what has long been idle, and the least recently used of what exceeds `max_bytes`. This blocks."""
    last_used = {}
    for folder in _all_scratch(state_dir).glob("*"):
        with suppress(FileNotFoundError):
            last_used[folder] = folder.stat().st_mtime
    kept_bytes = 0
    for folder in sorted(last_used, key=last_used.__getitem__, reverse=True):
        size = _size(folder)
        if kept_bytes + size <= max_bytes and time.time() - last_used[folder] < MAX_IDLE_SECONDS:
            kept_bytes += size
        elif locks.remove_if_unused(folder):
            log.info("Deleted the sandbox's temp and cache in %r", str(folder))


def _all_scratch(state_dir: Path) -> Path:
    return Path(os.path.realpath(state_dir)) / "sandbox/scratch"


def _size(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                total += os.lstat(f"{parent}/{name}").st_blocks * BLOCK_BYTES
    return total
