"""What the server itself saw a turn do in its folder."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class CommandRun:
    """One shell command."""

    command: str
    exit_status: int | None
    """None if the command was stopped."""


@dataclass(frozen=True)
class Receipt:
    """What one turn read and ran. Programs get it as `_meta.locum.receipt`."""

    files_read: list[str] = field(default_factory=list)
    changes_unseen: list[str] = field(default_factory=list)
    """The files of a diff that the agent asked for, whose part of it was not served in full."""
    commands: list[CommandRun] = field(default_factory=list)
    edited_after_command: bool = False
    changed_files_seen: int | None = None
    """How many files of a diff were served in full, or None if the agent asked for no diff."""
    changes_within: list[str] = field(default_factory=list)
    """The paths to which the agent narrowed its diffs, unless it also asked for a whole one."""
    searches: int = 0
    history_calls: int = 0
    incomplete: bool = False
    """The agent has built-in tools, with which it may have seen and done more."""
