"""Locks on files, which one holder takes or several share. The `filelock` library has no shared `flock`."""

import fcntl
import os
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from locum.bridge.system import files

POLL_SECONDS = 0.02


class Lock:
    """A lock on a file, between threads as well as processes. The kernel drops it however its process ends."""

    def __init__(self, path: Path) -> None:
        files.make_private(path.parent)
        self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        self.release = weakref.finalize(self, os.close, self._descriptor)

    def share(self) -> None:
        fcntl.flock(self._descriptor, fcntl.LOCK_SH)

    def take(self) -> None:
        fcntl.flock(self._descriptor, fcntl.LOCK_EX)

    def try_take(self, seconds: float = 0) -> bool:
        deadline = time.monotonic() + seconds
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return True
            if time.monotonic() >= deadline:
                return False
            time.sleep(POLL_SECONDS)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    lock = Lock(path)
    try:
        lock.take()
        yield
    finally:
        lock.release()


@contextmanager
def locked_if_free(path: Path, seconds: float = 0) -> Iterator[bool]:
    """Yields whether the lock could be taken within `seconds`."""
    lock = Lock(path)
    try:
        yield lock.try_take(seconds)
    finally:
        lock.release()
