"""Where a conversation's changes are kept under `state_dir`, and the locks and logs that all of it is built on."""

import fcntl
import json
import os
import secrets
import shutil
import stat
import time
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from locum.bridge.system import files
from locum.server.changes.versions import Contents

LOCK_POLL_SECONDS = 0.02


def changes_dir(state_dir: Path) -> Path:
    return state_dir / "changes"


def conversations_dir(state_dir: Path) -> Path:
    return changes_dir(state_dir) / "conversations"


def journals_dir(state_dir: Path) -> Path:
    return changes_dir(state_dir) / "journals"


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
            time.sleep(LOCK_POLL_SECONDS)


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


@contextmanager
def writing_to_folders(state_dir: Path) -> Iterator[None]:
    """Held for each edit, apply and undo. It is one lock, since folders can overlap and have several spellings."""
    with locked(changes_dir(state_dir) / "write.lock"):
        yield


@dataclass(frozen=True)
class Storage:
    """The files of one conversation."""

    state_dir: Path
    conversation: str

    @property
    def path(self) -> Path:
        return conversations_dir(self.state_dir) / self.conversation

    @property
    def contents(self) -> Contents:
        return Contents(self.path / "contents")

    @property
    def turn_logs(self) -> Path:
        """Holds a log for each turn that changed the folder itself, named by the turn's number."""
        return self.path / "turns"

    @property
    def draft_log(self) -> Path:
        return self.path / "draft.jsonl"

    @property
    def history(self) -> Path:
        return self.path / "history.json"

    @property
    def next_history(self) -> Path:
        """What the history becomes when the apply or undo in `journal` is complete."""
        return self.path / "next-history.json"

    @property
    def journal(self) -> Path:
        return journals_dir(self.state_dir) / self.conversation

    @property
    def known_files(self) -> Path:
        return self.path / "known-files.jsonl"

    @property
    def running_commands(self) -> Path:
        """Holds a marker for each turn that has a command whose changes are not recorded yet."""
        return self.path / "commands"

    @property
    def bulk(self) -> Path:
        """Holds all that can expire: the snapshots and the draft's working copy."""
        return self.path / "bulk"

    @property
    def folder_snapshot(self) -> Path:
        return self.bulk / "folder-snapshot"

    @property
    def copy_snapshot(self) -> Path:
        return self.bulk / "copy-snapshot"

    @property
    def copy(self) -> Path:
        return self.bulk / "copy"

    @property
    def copy_size(self) -> Path:
        return self.bulk / "copy-size"

    @property
    def copy_place(self) -> Path:
        """Holds the path of the folder's copy within `copy`."""
        return self.bulk / "copy-place"

    @property
    def turn_lock(self) -> Path:
        """Shared by the turns that change the folder. Taken by one that changes the draft, an apply and an undo."""
        return self.path / "turn.lock"

    @property
    def bulk_lock(self) -> Path:
        """Shared by the turns that use `bulk`, and taken to delete it. Its time is that of the last use."""
        return self.path / "bulk.lock"

    @property
    def update_lock(self) -> Path:
        """Taken while a log, a snapshot or the working copy is being written."""
        return self.path / "update.lock"

    def use_bulk(self) -> Lock:
        """Keep `bulk` from expiring until the lock is released."""
        lock = Lock(self.bulk_lock)
        lock.share()
        os.utime(self.bulk_lock)
        return lock

    def discard(self, path: Path) -> None:
        """Delete a directory of this conversation's. It is renamed first, so no half of it is ever used."""
        with suppress(FileNotFoundError):
            path.rename(self.path / f"discarded-{secrets.token_hex(4)}")
        for discarded in self.path.glob("discarded-*"):
            remove_tree(discarded)


def append_lines(path: Path, records: Iterable[Any]) -> None:
    """Add records to a log of JSON lines. Each starts a new line, in case the one before was cut short."""
    files.make_private(path.parent)
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "w") as file:
        file.write("".join(f"\n{json.dumps(record)}" for record in records))


def read_lines(path: Path) -> list[Any]:
    """The records of a log, without any that a kill or a full disk cut short."""
    records = []
    with suppress(FileNotFoundError):
        for line in path.read_bytes().split(b"\n"):
            with suppress(ValueError):
                records.append(json.loads(line))
    return records


def size_of(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


def list_directory(path: Path) -> list[Path]:
    try:
        return sorted(path.iterdir())
    except (FileNotFoundError, NotADirectoryError):
        return []


def remove_tree(path: Path) -> None:
    """Delete a directory, even one in which a command has left read-only folders."""
    shutil.rmtree(path, ignore_errors=True)
    for parent, folders, _ in os.walk(path):
        for folder in (Path(parent, name) for name in folders):
            if not folder.is_symlink():
                folder.chmod(stat.S_IRWXU)
    with suppress(FileNotFoundError):
        shutil.rmtree(path)
