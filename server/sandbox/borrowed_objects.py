"""Finds the object folders that a clone borrows from, where no command could have named them."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from locum.bridge.system import files
from locum.bridge.system.cache import digest
from locum.server.sandbox.repositories import read_config


@dataclass(frozen=True)
class BorrowedObjects:
    """A command can make a `.git` whose `alternates` names any other repository, and so read all of its history.

    So a line of that file is believed only if it was first seen before any command could write at that place.
    """

    records: Path
    """Holds a file for each folder that a command could ever write in, and for each line that is believed."""

    def note_writable(self, folders: Iterable[Path]) -> None:
        """Call this after `lenders`, and before the command starts."""
        for folder in folders:
            record = self._writable_record(folder)
            if not record.exists():
                files.write_private(record, "")

    def lenders(self, git: Path) -> set[Path]:
        """The object folders that a git folder borrows from, and those that they borrow from."""
        found: set[Path] = set()
        pending = [git / "objects"]
        while pending:
            new = self._named_by(pending.pop()) - found
            found |= new
            pending += new
        return found

    def _named_by(self, objects: Path) -> set[Path]:
        alternates = objects / "info/alternates"
        lines = read_config(alternates).replace("\0", "").splitlines()
        # The edit tools, and the apply of a draft, can write anywhere but in a `.git`.
        if not lines or ".git" not in objects.parts or not _has_no_link(alternates):
            return set()
        named = {Path(os.path.normpath(objects / line)) for line in lines if line and not line.startswith("#")}
        return {lender for lender in named if _is_object_folder(lender) and self._is_believed(alternates, lender)}

    def _is_believed(self, alternates: Path, lender: Path) -> bool:
        record = self.records / "believed" / digest(alternates, lender)
        if record.exists():
            return True
        if any(self._writable_record(place).exists() for place in (alternates, *alternates.parents)):
            return False
        files.write_private(record, "")
        return True

    def _writable_record(self, folder: Path) -> Path:
        return self.records / "writable" / digest(folder)


def _is_object_folder(path: Path) -> bool:
    return path.name == "objects" and os.path.isdir(path / "pack") and _has_no_link(path)


def _has_no_link(path: Path) -> bool:
    return os.path.realpath(path) == str(path)
