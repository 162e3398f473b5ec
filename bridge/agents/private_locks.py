"""Every open session locks its private directory, so that no process deletes one that a server is using."""

import fcntl
import os
import secrets
from pathlib import Path

from locum.bridge.system import files
from locum.bridge.system.cache import DIGEST_LENGTH

LOCK_FILE = "in-use.lock"


def hold(directory: Path) -> int:
    """Make the directory, and return a descriptor that keeps it from being deleted until it is closed."""
    while True:
        files.make_private(directory)
        try:
            descriptor = _open_lock(directory)
        except FileNotFoundError:
            continue
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        if _is_current(descriptor, directory):
            return descriptor
        os.close(descriptor)  # The directory was deleted while this waited.


def remove_if_unused(directory: Path) -> bool:
    """Delete a private directory unless a session is open in it, and say whether it is gone."""
    try:
        descriptor = _open_lock(directory)
    except FileNotFoundError:
        return True
    # The name is that of a private directory, so one that is left half deleted is found again.
    doomed = directory.with_name(f"deleted-{secrets.token_hex(DIGEST_LENGTH // 2)}")
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if not _is_current(descriptor, directory):
            return True
        directory.rename(doomed)  # Whoever waits for the lock then waits no longer than this.
    except BlockingIOError:
        return False
    finally:
        os.close(descriptor)
    files.remove(doomed)
    return True


def _open_lock(directory: Path) -> int:
    return os.open(directory / LOCK_FILE, os.O_RDWR | os.O_CREAT, 0o600)


def _is_current(descriptor: int, directory: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), os.stat(directory / LOCK_FILE))
    except FileNotFoundError:
        return False
