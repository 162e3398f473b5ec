"""Deletes working copies and snapshots that are old or too many. Both are made again when they are needed."""

import logging
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from locum.bridge.errors import LocumError
from locum.bridge.system.files import list_directory, size_of
from locum.bridge.system.locks import locked_if_free
from locum.server.changes.git import ConversationGit
from locum.server.changes.stored.storage import Storage, changes_dir, conversations_dir
from locum.server.changes.tracking import heartbeat
from locum.server.changes.tracking.snapshot import PACK_NAME

log = logging.getLogger(__name__)

MAX_AGE_SECONDS = 7 * 24 * 3600
MAX_TOTAL_BYTES = 20_000_000_000
SECONDS_BETWEEN_RUNS = 3600


def expire_if_due(state_dir: Path, env: Mapping[str, str]) -> None:
    with suppress(FileNotFoundError):  # Until something bulky has been made, there is no stamp.
        if time.time() - _stamp(state_dir).stat().st_mtime > SECONDS_BETWEEN_RUNS:
            expire_in_background(state_dir, env)


def expire_in_background(state_dir: Path, env: Mapping[str, str]) -> None:
    """Deleting a copy takes seconds, which no turn should wait for. It may be cut off at any point."""
    _stamp(state_dir).touch(mode=0o600)
    threading.Thread(target=expire, args=(state_dir, env), name="expiry", daemon=True).start()


def expire(state_dir: Path, env: Mapping[str, str], *, max_bytes: int = MAX_TOTAL_BYTES) -> None:
    """Keep the most recently used, up to `max_bytes`. What a turn is using always stays."""
    last_used = {}
    for path in list_directory(conversations_dir(state_dir)):
        storage = Storage(state_dir, path.name)
        with suppress(OSError):
            if storage.bulk.exists() or any(path.glob("discarded-*")):
                last_used[storage] = storage.bulk_lock.stat().st_mtime
    total = 0
    for storage in sorted(last_used, key=last_used.__getitem__, reverse=True):
        try:
            total += _bulk_size(storage)
            is_too_old = time.time() - last_used[storage] > MAX_AGE_SECONDS
            if total > max_bytes or is_too_old or not storage.bulk.exists():
                _delete_bulk(ConversationGit(storage, env))
        except (OSError, LocumError):
            log.warning("Cannot expire the files of %s", storage.conversation, exc_info=True)


def _stamp(state_dir: Path) -> Path:
    return changes_dir(state_dir) / "last-expiry"


def _bulk_size(storage: Storage) -> int:
    copy = int(storage.copy_size.read_text()) if storage.copy_size.exists() else 0
    snapshots = (storage.folder_snapshot, storage.copy_snapshot, storage.unfinished_snapshot)
    return copy + sum(size_of(snapshot / PACK_NAME) for snapshot in snapshots)


def _delete_bulk(git: ConversationGit) -> None:
    storage = git.storage
    with locked_if_free(storage.bulk_lock) as is_unused:
        if is_unused:
            # Only the snapshot knows what a killed server's command has changed.
            heartbeat.record_abandoned_if_idle(git)
            storage.discard(storage.bulk)
