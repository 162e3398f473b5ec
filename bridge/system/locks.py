"""Locks on files, which one holder takes or several share. The `filelock` library has no shared `flock`."""

import fcntl
import os
import secrets
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from locum.bridge.system import files
from locum.bridge.system.cache import DIGEST_LENGTH

POLL_SECONDS = 0.02
IN_USE_FILE = "in-use.lock"


class Lock:
    """A lock on a file, between threads as well as processes. The kernel drops it however its process ends."""

    def __init__(self, path: Path) -> None:
        files.make_private(path.parent)
        self._path = path
        self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        self.release = weakref.finalize(self, os.close, self._descriptor)

    @property
    def is_current(self) -> bool:
        """False if the file has been deleted or replaced, after which the lock keeps nobody out."""
        try:
            return os.path.samestat(os.fstat(self._descriptor), os.stat(self._path))
        except FileNotFoundError:
            return False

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


def use_directory(directory: Path) -> Lock:
    """Make a directory, and keep `remove_if_unused` from deleting it until the lock is released."""
    while True:
        try:
            lock = Lock(directory / IN_USE_FILE)
        except FileNotFoundError:
            continue
        lock.share()
        if lock.is_current:
            return lock
        lock.release()  # The directory was deleted while this waited.


def remove_if_unused(directory: Path) -> bool:
    """Delete a directory unless some process is using it, and say whether it is gone."""
    try:
        lock = Lock(directory / IN_USE_FILE)
    except FileNotFoundError:
        return True
    # It stays among its neighbours, under a name like theirs, so one that is left half deleted is found again.
    renamed = directory.with_name(f"deleted-{secrets.token_hex(DIGEST_LENGTH // 2)}")
    try:
        if not lock.try_take():
            return False
        if not lock.is_current:
            return True
        directory.rename(renamed)  # Whoever waits for the lock then waits no longer than this.
    finally:
        lock.release()
    files.remove(renamed)
    return True
