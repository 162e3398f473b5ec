"""What is known of a conversation and of a turn, in memory and in the store."""

import json
import secrets
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Literal, TypeVar

from locum.bridge.access import Access
from locum.bridge.errors import ErrorKind, LocumError
from locum.bridge.usage import Usage
from locum.server.store.receipt import CommandRun, Receipt

T = TypeVar("T")
Status = Literal["running", "done", "stopped", "cut", "failed"]
StepKind = Literal["message", "call", "note"]
RECENT_STEPS = 5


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
    project: str | None = None
    """Where the conversation is listed: its folder, or else its caller's first root."""
    draft: str | None = None
    """The id of the conversation whose draft this one works in. That is its own, if it made the draft."""
    model: str | None = None
    effort: str | None = None
    session_id: str | None = None
    session_cwd: str | None = None
    session_cost: float = 0
    id: str = field(default_factory=_new_id)
    created: float = field(default_factory=time.time)

    @property
    def owns_draft(self) -> bool:
        return self.draft == self.id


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
    access: Access = "none"
    is_draft: bool = False
    usage: Usage = field(default_factory=Usage)
    usage_beneath: Usage = field(default_factory=Usage)
    """Summed over all the turns beneath this one."""
    is_json: bool = False
    """The answer is JSON that fits the caller's schema."""
    changed_files: list[str] = field(default_factory=list)
    """In a draft, all that differ from the folder. Otherwise those that this turn changed."""
    lines_added: int = 0
    lines_removed: int = 0
    refusals: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    receipt: Receipt | None = None
    started: float = field(default_factory=time.time)
    seconds: float = 0

    @property
    def elapsed(self) -> float:
        """The turn's seconds, also while it runs."""
        return time.time() - self.started if self.status == "running" else self.seconds

    def failed_with(self, error: LocumError) -> "Outcome":
        return replace(
            self, status="failed", error=error.kind, cause=error.cause, advice=error.advice, output=error.output
        )

    def to_error(self) -> LocumError | None:
        if not self.error:
            return None
        return LocumError(self.error, cause=self.cause, advice=self.advice, output=self.output)

    def to_document(self) -> dict[str, Any]:
        return asdict(self) | {"usage": self.usage.reported(), "usage_beneath": self.usage_beneath.reported()}

    def to_json(self) -> str:
        return json.dumps(self.to_document())

    @classmethod
    def from_json(cls, text: str) -> "Outcome":
        document = json.loads(text)
        for name in ("usage", "usage_beneath"):
            document[name] = _from_document(Usage, document.get(name, {}))
        if receipt := document.get("receipt"):
            receipt["commands"] = [_from_document(CommandRun, run) for run in receipt.get("commands", [])]
            document["receipt"] = _from_document(Receipt, receipt)
        return _from_document(cls, document)


def _from_document(record_type: type[T], document: dict[str, Any]) -> T:
    """A field that this version does not know is left out, as a later one may have written it."""
    known = {each.name for each in fields(record_type)}  # type: ignore[arg-type]
    return record_type(**{name: value for name, value in document.items() if name in known})


@dataclass(frozen=True)
class Step:
    """One thing that happened in a turn: a message of the agent, a tool call, or a note of Locum's."""

    position: int
    kind: StepKind
    text: str
    """For a call, the tool and its abridged arguments."""
    result: str = ""
    """How a call went, such as `ok` or `exit 1`. It is empty while the call runs."""

    @property
    def is_running(self) -> bool:
        return self.kind == "call" and not self.result


@dataclass(frozen=True)
class StoredTurn:
    """A turn as the store has it. Turns are numbered in the order of their start, across all conversations."""

    number: int
    outcome: Outcome


@dataclass(frozen=True)
class Exchange:
    """A turn with its prompt, its steps and its whole answer."""

    prompt: str
    steps: list[Step]
    answer: str
    outcome: Outcome


@dataclass(frozen=True)
class ConversationTree:
    """A conversation, how each of its turns went, and the conversations that its agent started."""

    conversation: Conversation
    prompt_start: str
    outcomes: list[Outcome]
    children: list["ConversationTree"]

    def walk(self) -> Iterator["ConversationTree"]:
        yield self
        for child in self.children:
            yield from child.walk()

    @property
    def is_running(self) -> bool:
        return any(each.outcomes[-1].status == "running" for each in self.walk())

    @property
    def last_active(self) -> float:
        return max(outcome.started + outcome.seconds for each in self.walk() for outcome in each.outcomes)

    @property
    def seconds(self) -> float:
        return round(sum(outcome.elapsed for outcome in self.outcomes), 3)

    @property
    def tokens(self) -> int:
        return sum(outcome.usage.tokens for outcome in self.outcomes)

    @property
    def tokens_beneath(self) -> int:
        return sum(child.tokens + child.tokens_beneath for child in self.children)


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
