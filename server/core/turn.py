"""A turn while it runs, and its place in the tree of turns."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

import anyio

from locum.bridge.acp.answer import Answer
from locum.bridge.acp.messages import ContentBlock
from locum.bridge.acp.session import TurnEnding
from locum.bridge.errors import LocumError
from locum.bridge.progress import Progress
from locum.server.changes.workspace import Workspace
from locum.server.folder.observations import Observations
from locum.server.folder.paths import Folder
from locum.server.store.database import OpenTurn, Store
from locum.server.store.records import Conversation, Outcome, StoredTurn

MAX_CALLS_LOGGED = 1000


@dataclass(frozen=True)
class Task:
    """What a turn is asked to do."""

    prompt: str
    folder: Folder | None
    time_limit: float
    attachments: Sequence[ContentBlock] = ()
    model: str | None = None
    effort: str | None = None
    """The model and the effort become the conversation's only once the agent has taken them."""


class TurnState(Enum):
    """How far a turn has come."""

    RUNNING = auto()
    CLOSING = auto()
    """Its end is decided, and its agent may no longer call this server."""
    ENDED = auto()


class Turn:
    """One prompt and what comes of it. Only this class changes a turn's outcome, and it stores what it changes."""

    def __init__(
        self,
        conversation: Conversation,
        task: Task,
        *,
        parent: "Turn | None",
        store: Store,
        on_text: Callable[[str], None] | None = None,
    ) -> None:
        self.conversation = conversation
        self.task = task
        self.parent = parent
        self.answer = Answer(Progress(), self)
        self._on_text = on_text
        self.outcome = Outcome(model=task.model)
        """Its status is `running` until the turn has ended and is stored."""
        self.workspace: Workspace | None = None
        self.observations = Observations()
        self.text = b""
        """The answer, once the turn has ended."""
        self.is_stored = False
        self.asks = 0
        """How many turns were started beneath this one, at any depth."""
        self.scope = anyio.CancelScope()
        self.ended = anyio.Event()
        self._store = store
        self._record: OpenTurn | None = None
        self._state = TurnState.RUNNING
        self._stop_reason = ""
        self._children: set[Turn] = set()
        self._open_calls: dict[anyio.CancelScope, anyio.Event] = {}
        if parent:
            parent._adopt(self)

    @property
    def is_running(self) -> bool:
        return self._state is TurnState.RUNNING

    @property
    def ancestors(self) -> list["Turn"]:
        """The turns above this one, ending with the top-level one."""
        return [self.parent, *self.parent.ancestors] if self.parent else []

    @property
    def top(self) -> "Turn":
        return self.parent.top if self.parent else self

    @property
    def number(self) -> int:
        assert self._record
        return self._record.number

    @property
    def previous(self) -> StoredTurn | None:
        """The turn before this one in its conversation."""
        assert self._record
        return self._record.previous

    async def begin(self) -> None:
        """Enter the turn in the store. If that fails, the turn has ended."""
        try:
            self._record = await self._store.begin_turn(self.conversation, self.task.prompt, self.outcome)
        except LocumError as error:
            self.outcome = self.outcome.failed_with(error)
            raise
        finally:
            if not self._record:
                self._mark_ended()
        self.conversation = self._record.conversation

    async def save(self) -> None:
        """Store what the turn has done so far."""
        assert self._record
        self._take_stock()
        await self._store.save_turn(self._record, self.conversation, self.outcome)

    def update_conversation(self, **changes: Any) -> None:
        self.conversation = replace(self.conversation, **changes)

    def set_model(self, model: str | None, *, confirmed: bool) -> None:
        self.outcome = replace(self.outcome, model=model, confirmed=confirmed)

    def on_text(self, text: str) -> None:
        if self._on_text:
            self._on_text(text)

    def on_message(self, text: str) -> None:
        return

    def on_own_tool_call(self, description: str) -> None:
        return

    def add_note(self, note: str) -> None:
        self.outcome.notes.append(note)

    def add_call(self, description: str, refusal: str | None) -> None:
        if len(self.outcome.calls) < MAX_CALLS_LOGGED:
            self.outcome.calls.append(description)
            if refusal:
                self.outcome.refusals.append(refusal)

    def work_in(self, workspace: Workspace, observations: Observations) -> None:
        self.workspace = workspace
        self.observations = observations

    @contextmanager
    def serving_call(self) -> Iterator[None]:
        """Around a call from the turn's agent, which is cancelled if the turn ends first."""
        with anyio.CancelScope() as scope:
            self._open_calls[scope] = anyio.Event()
            try:
                yield
            finally:
                self._open_calls.pop(scope).set()

    def stop(self, reason: str) -> None:
        """Stop this turn and all beneath it. `ended` says when that is done."""
        if self.is_running:
            self._stop_reason = reason
            self.scope.cancel()
            self._close()

    async def finish(self, ending: TurnEnding | LocumError | None) -> None:
        """End all that the turn has left running, then store it. `ending` is None if the turn was stopped."""
        assert self._record
        with anyio.CancelScope(shield=True):
            await self._close_children()
            if self.workspace:
                await self.workspace.close()
                self.outcome.notes.extend(self.workspace.notes)
            self._take_stock()
            outcome = self._final_outcome(ending)
            text = self.answer.final_text if outcome.status == "done" else self.answer.text
            self.text = text.encode()
            try:
                await self._store.finish_turn(self._record, self.conversation, outcome, self.text)
                self.is_stored = True
            except LocumError as error:
                # Nobody is told `done` of an answer that may be lost.
                cause = f"The answer is below, but will not outlast this server. {error.cause}"
                outcome = outcome.failed_with(LocumError(error.kind, cause, error.advice))
        self.outcome = outcome
        self._mark_ended()

    def _take_stock(self) -> None:
        if self.workspace:
            changed_files = list(self.workspace.changed_files)
            self.outcome = replace(self.outcome, changed_files=changed_files, receipt=self.observations.receipt())

    def _final_outcome(self, ending: TurnEnding | LocumError | None) -> Outcome:
        outcome = replace(
            self.outcome,
            usage=self.answer.usage,
            refusals=self.outcome.refusals + self.answer.refusals,
            seconds=round(time.time() - self.outcome.started, 3),
        )
        if isinstance(ending, TurnEnding) and ending.status == "done":
            return replace(outcome, status="done")
        if self._stop_reason or ending is None:
            return replace(outcome, status="stopped", cause=self._stop_reason)
        if isinstance(ending, LocumError):
            return outcome.failed_with(ending)
        return replace(outcome, status=ending.status, cause=ending.reason)

    def _adopt(self, child: "Turn") -> None:
        self._children.add(child)
        for ancestor in child.ancestors:
            ancestor.asks += 1

    def _close(self) -> None:
        self._state = TurnState.CLOSING
        for child in self._children:
            child.stop("The turn above it ended.")
        for call in self._open_calls:
            call.cancel()

    async def _close_children(self) -> None:
        self._close()
        for ended in [*self._open_calls.values(), *(child.ended for child in self._children)]:
            await ended.wait()

    def _mark_ended(self) -> None:
        self._state = TurnState.ENDED
        if self.parent:
            self.parent._children.discard(self)
        self.ended.set()
