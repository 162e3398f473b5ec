"""Copies many small files quickly."""

import os
import stat
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from locum.server.changes.drafts.listing import BLOCK_BYTES, Found

CHUNK_BYTES = 2**20
FILES_PER_TASK = 200
COPYING_THREADS = 2


def make_folders(found: list[Found], target: Path) -> None:
    for name, status in found:
        if stat.S_ISDIR(status.st_mode):
            os.mkdir(f"{target}/{name}")
            os.chmod(f"{target}/{name}", stat.S_IMODE(status.st_mode) | stat.S_IRWXU)


def copy_files(
    found: list[Found], *, source: str, target: str, keep_times: bool, check_cancelled: Callable[[], None]
) -> list[str]:
    """Copy the files and links. Returns those that cannot be read."""

    def copy_some(start: int) -> list[str]:
        unreadable = []
        for name, status in found[start : start + FILES_PER_TASK]:
            try:
                _copy(f"{source}/{name}", f"{target}/{name}", status=status, keep_times=keep_times)
            except FileNotFoundError:
                continue  # The user has deleted it meanwhile.
            except PermissionError:
                unreadable.append(name)
        return unreadable

    unreadable = []
    threads = ThreadPoolExecutor(COPYING_THREADS, thread_name_prefix="copy")
    try:
        for names in threads.map(copy_some, range(0, len(found), FILES_PER_TASK)):
            unreadable += names
            check_cancelled()
    finally:
        threads.shutdown(cancel_futures=True)
    return unreadable


def _copy(source: str, target: str, *, status: os.stat_result, keep_times: bool) -> None:
    """shutil.copy2 makes three times as many system calls, and those are all the cost of a small file."""
    if stat.S_ISLNK(status.st_mode):
        os.symlink(os.readlink(source), target)
    if not stat.S_ISREG(status.st_mode):
        return
    reader = os.open(source, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        writer = os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            while chunk := os.read(reader, min(status.st_size + BLOCK_BYTES, CHUNK_BYTES)):
                while chunk:
                    chunk = chunk[os.write(writer, chunk) :]
            os.fchmod(writer, stat.S_IMODE(status.st_mode))
            if keep_times:
                os.utime(writer, ns=(status.st_atime_ns, status.st_mtime_ns))
        finally:
            os.close(writer)
    finally:
        os.close(reader)
