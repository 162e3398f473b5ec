"""What the server itself saw a turn do in its folder."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class CommandRun:
    """One shell command."""

    command: str
    exit_status: int | None
    """None if the command was stopped."""


@dataclass(frozen=True)
class Receipt:
    """It is stored with its turn, and given to programs as `_meta.locum.receipt`."""

    files_read: list[str] = field(default_factory=list)
    changes_unseen: list[str] = field(default_factory=list)
    commands: list[CommandRun] = field(default_factory=list)
    edited_after_command: bool = False

    @classmethod
    def from_document(cls, document: dict[str, Any]) -> "Receipt":
        values = dict(document)
        values["commands"] = [CommandRun(**command) for command in document["commands"]]
        return cls(**values)
