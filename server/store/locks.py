"""Which turns are really running, in this server or in another.

A server holds a lock on byte N of one file while it runs turn N. The kernel drops the lock however the server
ends, so a turn that is stored as running, with no lock, was cut by a restart.
"""

import fcntl
import os
import threading
from pathlib import Path
from typing import ClassVar


class TurnLocks:
    """The locks on one file.

    These locks belong to the process, and closing any descriptor of the file drops them all.
    So every store of a process shares one instance, which stays open.
    """

    _instances: ClassVar[dict[tuple[int, int], "TurnLocks"]] = {}
    _guard = threading.Lock()

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._held: set[int] = set()

    @classmethod
    def of(cls, path: Path) -> "TurnLocks":
        with cls._guard:
            if not path.exists():
                path.touch(mode=0o600)
            status = path.stat()
            identity = (status.st_dev, status.st_ino)
            if identity not in cls._instances:
                cls._instances[identity] = cls(os.open(path, os.O_RDWR))
            return cls._instances[identity]

    def acquire(self, number: int) -> None:
        with self._guard:
            fcntl.lockf(self._descriptor, fcntl.LOCK_EX, 1, number)
            self._held.add(number)

    def release(self, number: int) -> None:
        with self._guard:
            self._held.discard(number)
            fcntl.lockf(self._descriptor, fcntl.LOCK_UN, 1, number)

    def is_held(self, number: int) -> bool:
        with self._guard:
            if number in self._held:
                return True
            try:
                fcntl.lockf(self._descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB, 1, number)
            except (BlockingIOError, PermissionError):
                return True
            fcntl.lockf(self._descriptor, fcntl.LOCK_UN, 1, number)
            return False
