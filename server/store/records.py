"""What is known of a conversation and of a turn, in memory and in the store."""

import json
import secrets
import time
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Literal, TypeVar

from locum.bridge.access import Access
from locum.bridge.errors import ErrorKind, LocumError
from locum.bridge.usage import Usage
from locum.server.store.receipt import Receipt

T = TypeVar("T")
Status = Literal["running", "done", "stopped", "cut", "failed"]


def _new_id() -> str:
    return "c" + secrets.token_hex(5)  # The letter keeps a client from taking the id for a number.


@dataclass(frozen=True)
class Conversation:
    """A series of turns with one agent."""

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
    id: str = field(default_factory=_new_id)
    created: float = field(default_factory=time.time)


@dataclass(frozen=True)
class Outcome:
    """All about a turn but its prompt and its answer."""

    status: Status = "running"
    error: ErrorKind | None = None
    cause: str = ""
    """Why the turn failed, stopped or was cut."""
    advice: str = ""
    output: str = ""
    """With `error`, `cause` and `advice`, the fields of the error that the turn failed with."""
    model: str | None = None
    confirmed: bool = False
    """The agent itself reported `model` as the one in use."""
    usage: Usage = field(default_factory=Usage)
    changed_files: list[str] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    calls: list[str] = field(default_factory=list)
    """The turn's calls to this server's tools, abridged."""
    receipt: Receipt | None = None
    started: float = field(default_factory=time.time)
    seconds: float = 0

    def failed_with(self, error: LocumError) -> "Outcome":
        return replace(
            self, status="failed", error=error.kind, cause=error.cause, advice=error.advice, output=error.output
        )

    def to_error(self) -> LocumError | None:
        if not self.error:
            return None
        return LocumError(self.error, cause=self.cause, advice=self.advice, output=self.output)

    def to_document(self) -> dict[str, Any]:
        return asdict(self) | {"usage": self.usage.reported()}

    @classmethod
    def from_json(cls, text: str) -> "Outcome":
        document = json.loads(text)
        document["usage"] = _from_document(Usage, document.get("usage", {}))
        if document.get("receipt"):
            document["receipt"] = Receipt.from_document(document["receipt"])
        return _from_document(cls, document)


def _from_document(record_type: type[T], document: dict[str, Any]) -> T:
    """A field that this version does not know is left out, as a later one may have written it."""
    known = {each.name for each in fields(record_type)}  # type: ignore[arg-type]
    return record_type(**{name: value for name, value in document.items() if name in known})


@dataclass(frozen=True)
class StoredTurn:
    """A turn as the store has it. Turns are numbered in the order of their start, across all conversations."""

    number: int
    outcome: Outcome


@dataclass(frozen=True)
class Exchange:
    """A turn with its prompt and its whole answer."""

    prompt: str
    answer: str
    outcome: Outcome


@dataclass(frozen=True)
class ConversationTree:
    """A conversation, how each of its turns went, and the conversations that its agent started."""

    conversation: Conversation
    outcomes: list[Outcome]
    children: list["ConversationTree"]

    @property
    def seconds(self) -> float:
        return round(sum(outcome.seconds for outcome in self.outcomes), 3)

    @property
    def tokens(self) -> int:
        return sum(outcome.usage.tokens for outcome in self.outcomes)


@dataclass(frozen=True)
class ByteRange:
    """Which part of a text to read, counted in bytes of UTF-8. By default, all of it."""

    offset: int = 0
    size: int = 2**40


@dataclass(frozen=True)
class Excerpt:
    """The bytes from `offset` of a text that has `total` bytes. It may end inside a character."""

    data: bytes = b""
    offset: int = 0
    total: int = 0

    @classmethod
    def of(cls, whole: bytes, part: ByteRange) -> "Excerpt":
        return cls(whole[part.offset : part.offset + part.size], part.offset, len(whole))
