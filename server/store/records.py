"""What is known of a conversation and of a turn, in memory and in the store."""

import secrets
import time
from dataclasses import dataclass, field
from typing import Any, Literal

from locum.bridge.access import Access
from locum.bridge.errors import ErrorKind, LocumError

Status = Literal["running", "done", "stopped", "cut", "failed"]


@dataclass
class Conversation:
    agent: str
    folder: str | None
    access: Access
    parent: str | None = None
    """The conversation whose agent started this one."""
    depth: int = 1
    model: str | None = None
    effort: str | None = None
    session_id: str | None = None
    session_cwd: str | None = None
    session_cost: float = 0
    # The letter keeps a client from taking the id for a number.
    id: str = field(default_factory=lambda: "c" + secrets.token_hex(5))
    created: float = field(default_factory=time.time)


@dataclass
class Outcome:
    """All about a turn but its prompt and its answer."""

    status: Status = "running"
    error: ErrorKind | None = None
    cause: str = ""
    """Why it failed, stopped or was cut."""
    model: str | None = None
    confirmed: bool = False
    usage: dict[str, Any] = field(default_factory=dict)
    changed_files: list[str] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    calls: list[str] = field(default_factory=list)
    """Its calls to this server's tools, abridged."""
    started: float = field(default_factory=time.time)
    seconds: float = 0

    def fail(self, failure: LocumError) -> None:
        self.status, self.error, self.cause = "failed", failure.kind, str(failure)
