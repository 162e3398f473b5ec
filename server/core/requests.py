"""What the core is asked, and what it gives back."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from locum.bridge.access import Access
from locum.bridge.errors import LocumError
from locum.bridge.progress import Progress
from locum.server.store.records import Conversation, Excerpt, Outcome, Step

MAX_PROMPT_CHARACTERS = 10_000_000


@dataclass(frozen=True)
class AskRequest:
    """A prompt for an agent. With `conversation` it continues one, and otherwise it starts one."""

    prompt: str
    agent: str | None = None
    model: str | None = None
    effort: str | None = None
    conversation: str | None = None
    cwd: str | None = None
    access: Access | None = None
    draft: bool = False
    """From this turn on, the agent works on a private copy of the folder."""
    files: Sequence[str] = ()
    schema: str | None = None
    """A JSON Schema, as text, that the answer must fit."""
    time_limit: float | None = None
    """Seconds for the whole turn, in place of `turn_timeout`."""

    def __post_init__(self) -> None:
        if len(self.prompt) > MAX_PROMPT_CHARACTERS:
            advice = "Put the text in the folder, and name the file."
            raise LocumError("limit", f"The prompt is over {MAX_PROMPT_CHARACTERS:,} characters.", advice)
        if not self.prompt.strip():
            raise LocumError("bad_input", "The prompt is empty.", "Say what the agent should do.")


@dataclass(frozen=True)
class TurnResult:
    """How a turn stands, with the part of its answer that was asked for."""

    conversation: Conversation
    outcome: Outcome
    answer: Excerpt = field(default_factory=Excerpt)
    progress: Progress | None = None
    """Present while the turn runs in this server."""
    recent_steps: Sequence[Step] = ()
    """Present while the turn runs."""
    json_answer: bytes | None = None
    """The whole answer, if it is JSON that fits a schema and its start was asked for."""
    awaits_apply: bool = False
    """The turn has ended, and its conversation's own draft holds changes that are not applied."""


@dataclass(frozen=True)
class ModelChoice:
    """A model that an agent has taken, for one conversation or as a caller's default."""

    agent: str
    model: str
    confirmed: bool
    conversation: str | None
