"""Slow, stable facts kept on disk, under a key that changes when they might."""

import hashlib
import json
import logging
import math
import os
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import anyio

from locum.bridge.system import files

log = logging.getLogger(__name__)

DIGEST_LENGTH = 16


def digest(*parts: object) -> str:
    """A short key that changes with any of `parts`."""
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:DIGEST_LENGTH]


def stamp(path: str | Path) -> tuple[int, int, int] | None:
    """A value that changes whenever the file does, or None if there is no such file."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


class Cache:
    """JSON values on disk, by key. A cache that cannot be read or written behaves as an empty one."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._locks: dict[str, anyio.Lock] = {}
        self._failed_at: dict[str, float] = {}

    def get(self, key: str, max_age: float = math.inf) -> Any:
        """The value under `key`, or None if there is none that is younger than `max_age` seconds."""
        path = self._path(key)
        try:
            age = time.time() - path.stat().st_mtime
            if max(age, 0) >= max_age:
                return None
            return json.loads(path.read_bytes())
        except (OSError, ValueError):
            return None

    def put(self, key: str, value: Any) -> None:
        try:
            files.write_private(self._path(key), json.dumps(value))
        except OSError as error:
            log.debug("Cannot write to the cache: %s", error)

    async def remember(self, key: str, produce: Callable[[], Awaitable[Any]], max_age: float = math.inf) -> Any:
        """The value under `key`, produced once however many ask at the same time.

        If `produce` gives None, so do the calls that waited for it, and a later one tries again.
        """
        asked_at = time.monotonic()
        async with self._locks.setdefault(key, anyio.Lock(fast_acquire=True)):
            value = self.get(key, max_age)
            if value is None and self._failed_at.get(key, -math.inf) < asked_at:
                value = await produce()
                self.put(key, value)
                if value is None:
                    self._failed_at[key] = time.monotonic()
            return value

    def _path(self, key: str) -> Path:
        return self.directory / "facts" / f"{key}.json"
