"""The record, in order, of what a turn did to the folder, or of what all turns did to a draft."""

import os
from dataclasses import asdict, dataclass, field
from pathlib import Path

from locum.bridge.system.files import size_of
from locum.bridge.wording import some_files
from locum.server.changes.stored.json_lines import append_lines, read_lines
from locum.server.changes.stored.versions import Change, Version, file_or_link


@dataclass(frozen=True)
class Batch:
    """What one edit or one command changed, or several of them together."""

    changes: list[Change] = field(default_factory=list)
    unsaved: list[str] = field(default_factory=list)
    """Changed files whose content could not be saved."""
    ignored: list[str] = field(default_factory=list)
    """Changed files and folders that git ignores."""
    untracked_reason: str = ""
    """Why a command's changes could not be recorded at all."""

    def __bool__(self) -> bool:
        return bool(self.changes or self.unsaved or self.ignored or self.untracked_reason)

    @classmethod
    def joined(cls, batches: list["Batch"]) -> "Batch":
        reasons = [batch.untracked_reason for batch in batches if batch.untracked_reason]
        return cls(
            changes=[change for batch in batches for change in batch.changes],
            unsaved=list(dict.fromkeys(name for batch in batches for name in batch.unsaved)),
            ignored=list(dict.fromkeys(name for batch in batches for name in batch.ignored)),
            untracked_reason=reasons[-1] if reasons else "",
        )

    def within(self, prefix: str) -> "Batch":
        """The part that lies under `prefix`, which is empty or ends in a slash, named from there."""

        def renamed(names: list[str]) -> list[str]:
            return [name.removeprefix(prefix) for name in names if name.startswith(prefix)]

        return Batch(
            changes=[
                Change(change.name.removeprefix(prefix), change.before, change.after)
                for change in self.changes
                if change.name.startswith(prefix)
            ],
            unsaved=renamed(self.unsaved),
            ignored=renamed(self.ignored),
            untracked_reason=self.untracked_reason,
        )

    def changed_files(self) -> list[str]:
        """The files that are not as they began, in the order of their first change."""
        first: dict[str, Version | None] = {}
        last: dict[str, Version | None] = {}
        for change in self.changes:
            first.setdefault(change.name, file_or_link(change.before))
            last[change.name] = file_or_link(change.after)
        return list(dict.fromkeys([*(name for name in first if first[name] != last[name]), *self.unsaved]))

    def notes(self, *, is_draft: bool) -> list[str]:
        """What an apply or an undo leaves out."""
        fate = "are not applied" if is_draft else "cannot be undone"
        notes = []
        if self.ignored:
            notes.append(f"Changes to ignored files {fate}: {some_files(self.ignored)}.")
        if self.unsaved:
            notes.append(f"Changes to files that could not be saved {fate}: {some_files(self.unsaved)}.")
        if self.untracked_reason:
            notes.append(f"Changes by commands were not all recorded, and those {fate}. {self.untracked_reason}")
        return notes


@dataclass(frozen=True)
class ChangeLog:
    """A file of batches. A batch is there whole or not at all."""

    path: Path

    def read(self) -> list[Batch]:
        return [
            Batch(**record | {"changes": [Change.from_json(change) for change in record["changes"]]})
            for record in read_lines(self.path)
        ]

    def append(self, batch: Batch) -> None:
        append_lines(self.path, [asdict(batch)])

    def end(self) -> int:
        return size_of(self.path)

    def cut_back(self, end: int) -> None:
        """Drop what was added since `end` was asked for. This works on a full disk too."""
        if self.end() > end:
            os.truncate(self.path, end)
