"""Puts right what a kill leaves of an edit: its temporary file, and a logged change that was never made.

Edits take turns under `writing_to_folders`, so one file can note the edit that is under way.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from locum.bridge.system import files
from locum.server.changes.merging.plan import passes_only_folders, still_holds
from locum.server.changes.stored.change_log import Batch, ChangeLog
from locum.server.changes.stored.storage import Storage, changes_dir
from locum.server.changes.stored.versions import Change, backwards


@dataclass(frozen=True)
class LogPlace:
    """A log that an edit goes to."""

    conversation: str
    path: str
    prefix: str
    """The way from the edit's root to the folder whose changes the log holds."""


def note_path(state_dir: Path) -> Path:
    return changes_dir(state_dir) / "unfinished-edit.json"


@contextmanager
def noted(state_dir: Path, *, root: str, changes: list[Change], logs: Sequence[LogPlace]) -> Iterator[None]:
    """Around the logging and the writing of an edit."""
    note = {"root": root, "changes": [asdict(each) for each in changes], "logs": [asdict(each) for each in logs]}
    files.write_private(note_path(state_dir), json.dumps(note))
    try:
        yield
    finally:
        note_path(state_dir).unlink(missing_ok=True)


def recover(state_dir: Path) -> None:
    """The caller holds `writing_to_folders`, so any note is that of a killed server."""
    try:
        text = note_path(state_dir).read_bytes()
    except FileNotFoundError:
        return
    # A note that a power cut has emptied, or a folder that is out of reach, must not hold up all later edits.
    with suppress(ValueError, OSError):
        note = json.loads(text)
        root = Path(note["root"])
        changes = [Change.from_json(each) for each in note["changes"]]
        for log in note["logs"]:
            _take_back_unmade(state_dir, LogPlace(**log), root=root, changes=changes)
        for folder in {(root / change.name).parent for change in changes if passes_only_folders(root, change.name)}:
            files.remove_temporary_files(folder)
    note_path(state_dir).unlink()


def _take_back_unmade(state_dir: Path, place: LogPlace, *, root: Path, changes: list[Change]) -> None:
    """An edit is logged first. For each part that was never written, the log gets the way back."""
    log = ChangeLog(Path(place.path))
    contents = Storage(state_dir, place.conversation).contents
    meant = set(changes)
    unmade = []
    for logged in Batch.joined(log.read()[-1:]).changes:
        change = replace(logged, name=place.prefix + logged.name)
        if change in meant and still_holds(root, change, contents):
            unmade.append(logged)
    if unmade:
        log.append(Batch(backwards(unmade)))
