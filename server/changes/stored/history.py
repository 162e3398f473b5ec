"""Which of a conversation's changes are in the folder, which were undone, and which still wait in its draft."""

import json
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from locum.bridge.system.files import list_directory
from locum.server.changes.stored.change_log import Batch, ChangeLog
from locum.server.changes.stored.storage import Storage
from locum.server.changes.stored.versions import Change, is_folder


@dataclass(frozen=True)
class DraftPosition:
    """How much of a draft has been applied."""

    batches: int = 0
    left_out: list[Change] = field(default_factory=list)
    """Changes of those batches that an apply with markers could not write."""

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        return cls(data["batches"], _changes(data["left_out"]))


@dataclass(frozen=True)
class Done:
    """One change to the folder that can be undone: a turn, an apply, or an undo that was put back."""

    changes: list[Change]
    notes: list[str] = field(default_factory=list)
    draft_before: DraftPosition | None = None
    """For an apply, the position that its undo returns the draft to."""

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        position = data["draft_before"] and DraftPosition.from_json(data["draft_before"])
        return cls(_changes(data["changes"]), data["notes"], position)


@dataclass(frozen=True)
class Undone:
    """The undo of a turn, which can be taken back."""

    writes: list[Change]
    notes: list[str]
    draft_batches: int
    """How long the draft's log was then. An apply prefers the draft if the draft has gone on since."""

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        return cls(_changes(data["writes"]), data["notes"], data["draft_batches"])


@dataclass(frozen=True)
class History:
    """Turns write only their own logs. Their changes join `done` whenever the history is loaded."""

    done: list[Done] = field(default_factory=list)
    undone: list[Undone] = field(default_factory=list)
    draft: DraftPosition = field(default_factory=DraftPosition)
    last_turn: int = -1
    """The newest turn that has joined `done`."""

    @classmethod
    def stored(cls, storage: Storage) -> "History":
        """The history as of the last apply or undo."""
        try:
            data = json.loads(storage.history.read_bytes())
        except FileNotFoundError:
            return cls()
        return cls(
            done=[Done.from_json(each) for each in data["done"]],
            undone=[Undone.from_json(each) for each in data["undone"]],
            draft=DraftPosition.from_json(data["draft"]),
            last_turn=data["last_turn"],
        )

    @classmethod
    def load(cls, storage: Storage) -> "History":
        history = cls.stored(storage)
        turns = sorted(int(path.name) for path in list_directory(storage.turn_logs) if path.name.isdigit())
        for turn in turns:
            if turn > history.last_turn:
                batch = Batch.joined(ChangeLog(storage.turn_logs / str(turn)).read())
                done = [Done(batch.changes, batch.notes(is_draft=False))] if _changes_anything(batch) else []
                history = replace(history, done=history.done + done, last_turn=turn)
        return history

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    def unapplied(self, draft_batches: list[Batch]) -> Batch:
        return Batch.joined([Batch(self.draft.left_out), *draft_batches[self.draft.batches :]])


def unapplied(storage: Storage) -> Batch:
    """What the conversation's draft holds that is not in the folder."""
    return History.stored(storage).unapplied(ChangeLog(storage.draft_log).read())


def _changes_anything(batch: Batch) -> bool:
    """A turn that left only empty folders or ignored files behind is no step for an undo."""
    if batch.changed_files() or batch.untracked_reason:
        return True
    return any(is_folder(change.before) for change in batch.changes)


def _changes(data: list[dict[str, Any]]) -> list[Change]:
    return [Change.from_json(change) for change in data]
