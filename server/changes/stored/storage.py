"""Where a conversation's changes are kept under `state_dir`, and the locks that guard them."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from locum.bridge.system import files
from locum.bridge.system.locks import Lock, locked
from locum.server.changes.stored.versions import Contents


def changes_dir(state_dir: Path) -> Path:
    return state_dir / "changes"


def conversations_dir(state_dir: Path) -> Path:
    return changes_dir(state_dir) / "conversations"


def journals_dir(state_dir: Path) -> Path:
    return changes_dir(state_dir) / "journals"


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
    def last_patch(self) -> Path:
        """The last patch of several pages that was made, so that each page need not make it again."""
        return self.path / "last-patch"

    @property
    def running_commands(self) -> Path:
        """Holds a heartbeat file for each turn that has a command whose changes are not recorded yet."""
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
    def unfinished_snapshot(self) -> Path:
        """One that is being taken ahead of the first command. It becomes one of the other two."""
        return self.bulk / "unfinished-snapshot"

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
            files.remove_tree(discarded)
