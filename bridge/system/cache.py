"""Slow, stable facts kept on disk, under a key that changes when they might."""

import hashlib
import json
import os
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import anyio

from locum.bridge.system import files


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:16]


def stamp(path: str | Path) -> tuple[int, int, int] | None:
    """What changes when a file does."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


class Cache:
    """A cache that cannot be read or written is an empty one."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._locks: dict[str, anyio.Lock] = {}

    def get(self, key: str, max_age: float = float("inf")) -> Any:
        path = self.directory / "facts" / f"{key}.json"
        try:
            return json.loads(path.read_bytes()) if time.time() - path.stat().st_mtime < max_age else None
        except (OSError, ValueError):
            return None

    def put(self, key: str, value: Any) -> None:
        with suppress(OSError):
            files.write_private(self.directory / "facts" / f"{key}.json", json.dumps(value))

    async def remember(self, key: str, produce: Callable[[], Awaitable[Any]], max_age: float = float("inf")) -> Any:
        """The value under `key`, produced once however many ask at the same time."""
        async with self._locks.setdefault(key, anyio.Lock(fast_acquire=True)):
            value = self.get(key, max_age)
            if value is None:
                value = await produce()
                self.put(key, value)
            return value
