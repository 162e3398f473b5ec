"""A turn while it runs, and its place in the tree of turns."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, Protocol

import anyio

from locum.bridge.acp.answers.answer import Answer
from locum.bridge.acp.ending import TurnEnding
from locum.bridge.acp.messages import ContentBlock
from locum.bridge.agents.session_record import SessionRecord
from locum.bridge.errors import LocumError
from locum.bridge.progress import Progress
from locum.server.changes.workspace import Workspace
from locum.server.core.grant import Grant
from locum.server.core.step_limit import StepLimit
from locum.server.core.steps import StepLog
from locum.server.folder.observations import Observations
from locum.server.store.database import OpenTurn, Store
from locum.server.store.records import Conversation, Outcome, Step, StoredTurn

if TYPE_CHECKING:
    from locum.server.core.answer_schema import AnswerSchema

MAX_REFUSALS_KEPT = 1000
STOP_POLL_SECONDS = 0.2
# A turn is saved as it goes, but for no more than this share of its time, however many steps it makes.
SHARE_OF_TIME_FOR_SAVING = 0.05
MAX_SECONDS_BETWEEN_SAVES = 2
STOPPED_ON_REQUEST = "It was stopped on request. The conversation can go on."


@dataclass(frozen=True)
class Task:
    """What a turn is asked to do."""

    prompt: str
    grant: Grant
    max_steps: int
    time_limit: float | None = None
    """Seconds, in place of `turn_timeout`."""
    attachments: Sequence[ContentBlock] = ()
    schema: "AnswerSchema | None" = None
    model: str | None = None
    effort: str | None = None
    """The model and the effort become the conversation's only once the agent has taken them."""


class TurnWatcher(Protocol):
    """Someone who follows a turn as it happens."""

    def on_text(self, text: str) -> None: ...

    def on_step(self, turn: "Turn", step: Step) -> None:
        """`turn` is the watched one, or one beneath it."""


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
        watcher: TurnWatcher | None,
    ) -> None:
        self.conversation = task.grant.given_to(conversation)
        self.task = task
        self.parent = parent
        self.progress = Progress()
        self.steps = StepLog(self._on_step)
        self.workspace: Workspace | None = None
        self.observations = Observations()
        self.outcome = Outcome(model=task.model, access=task.grant.access, is_draft=task.grant.draft is not None)
        """Its status is `running` until the turn has ended and is stored."""
        self.text = b""
        """The answer, once the turn has ended."""
        self.is_stored = False
        self.asks = 0
        """How many turns were started beneath this one, at any depth."""
        self.scope = anyio.CancelScope()
        self.ended = anyio.Event()
        self._store = store
        self._record: OpenTurn | None = None
        self._before_grant = conversation
        self._saving = anyio.Lock(fast_acquire=True)
        self._saved_files: list[str] = []
        self._has_new_steps = anyio.Event()
        self._watcher = watcher
        self._state = TurnState.RUNNING
        self._answer = Answer(self.progress, self)
        self._json_answer: str | None = None
        self._step_limit = StepLimit(task.max_steps)
        self._stopped_as: TurnEnding | None = None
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

    def has_number(self, number: int) -> bool:
        """A turn has none until the store has taken it."""
        return self._record is not None and self._record.number == number

    # The turn's life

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

    async def save(self, session: SessionRecord | None = None) -> None:
        """Store what the turn has done so far, and the session that it is about to prompt."""
        async with self._saving:
            if self._record and self.is_running:
                self._update_outcome()
                steps = self.steps.unsaved
                changed_files = self.outcome.changed_files
                await self._store.save_turn(self._record, self.conversation, self.outcome, steps=steps, session=session)
                self.steps.mark_saved(steps)
                self._saved_files = changed_files

    async def save_changed_files(self) -> None:
        """A kill must not hide a change that the agent was told of, from this turn or those above."""
        for turn in (self, *self.ancestors):
            if turn.workspace and turn.workspace.changed_files != turn._saved_files:
                with suppress(LocumError):
                    await turn.save()

    async def sync_with_store(self) -> None:
        """Until cancelled, save each step as it happens, and heed a request to stop from another server."""
        while True:
            with anyio.move_on_after(STOP_POLL_SECONDS):
                await self._has_new_steps.wait()
            # If the store fails, the work goes on, and the turn's end will try again.
            with suppress(LocumError):
                if await self._store.is_stop_requested(self.number):
                    self.stop(STOPPED_ON_REQUEST)
                if self._has_new_steps.is_set():
                    self._has_new_steps = anyio.Event()
                    started = time.monotonic()
                    await self.save()
                    pause = (time.monotonic() - started) / SHARE_OF_TIME_FOR_SAVING
                    await anyio.sleep(min(pause, MAX_SECONDS_BETWEEN_SAVES))

    def stop(self, reason: str) -> None:
        """Stop this turn and all beneath it. `ended` says when that is done."""
        self._stop_as(TurnEnding("stopped", reason))

    async def finish(self, ending: TurnEnding | LocumError | None) -> None:
        """End all that the turn has left running, then store it. `ending` is None if the turn was stopped."""
        assert self._record
        with anyio.CancelScope(shield=True):
            await self._close_children()
            if self.workspace:
                await self.workspace.close()
                self.outcome.notes.extend(self.workspace.notes)
                size = self.workspace.size
                self.outcome = replace(self.outcome, lines_added=size.added, lines_removed=size.removed)
            self._update_outcome()
            self._close_answer()
            outcome = self._final_outcome(ending)
            self.text = self._final_text(outcome).encode()
            try:
                async with self._saving:
                    await self._store.finish_turn(
                        self._record, self.conversation, outcome, steps=self.steps.unsaved, answer=self.text
                    )
                self.is_stored = True
            except LocumError as error:
                # Nobody is told `done` of an answer that may be lost.
                cause = f"The answer is below, but will not outlast this server. {error.cause}"
                outcome = outcome.failed_with(LocumError(error.kind, cause, error.advice))
        self.outcome = outcome
        self._mark_ended()

    # What the runner finds out

    def work_in(self, workspace: Workspace, observations: Observations) -> None:
        self.workspace = workspace
        self.observations = observations

    def take_back_grant(self) -> None:
        """A later turn that is refused its draft or its commands leaves the conversation as it was."""
        if self.previous:
            self.update_conversation(access=self._before_grant.access, draft=self._before_grant.draft)

    def update_conversation(self, **changes: Any) -> None:
        self.conversation = replace(self.conversation, **changes)

    def set_model(self, model: str | None, *, confirmed: bool) -> None:
        self.outcome = replace(self.outcome, model=model, confirmed=confirmed)

    def add_note(self, note: str) -> None:
        self.outcome.notes.append(note)

    def next_answer(self) -> Answer:
        """A collector for one prompt. A turn has several if an answer is sent back."""
        self._close_answer()
        self._answer = Answer(self.progress, self)
        return self._answer

    def accept_json(self, text: str) -> None:
        self._json_answer = text

    # What the agent does

    def on_text(self, text: str) -> None:
        if self._watcher:
            self._watcher.on_text(text)

    def on_message(self, text: str) -> None:
        self.steps.add_message(text)

    def on_own_tool_call(self, description: str) -> None:
        self.steps.add("call", description, result="built-in")
        self._step_limit.count_call()
        if self._step_limit.is_passed:  # There is no way to warn an agent through a tool of its own.
            self._stop_as(TurnEnding("cut", self._step_limit.reason))

    async def count_call(self) -> None:
        """Count a call to this server. Past `max_steps` that raises a warning, and the next time it stops the turn."""
        self._step_limit.count_call()
        if self._step_limit.was_warned:
            self._stop_as(TurnEnding("cut", self._step_limit.reason))
        if self._step_limit.is_passed:
            raise await self._step_limit.warn()

    def add_refusal(self, description: str) -> None:
        if len(self.outcome.refusals) < MAX_REFUSALS_KEPT:
            self.outcome.refusals.append(description)

    @contextmanager
    def serving_call(self) -> Iterator[None]:
        """Around a call from the turn's agent, which is cancelled if the turn ends first."""
        with anyio.CancelScope() as scope:
            self._open_calls[scope] = anyio.Event()
            try:
                yield
            finally:
                self._open_calls.pop(scope).set()

    def _on_step(self, step: Step) -> None:
        # A step can change files, which the turns above count as theirs too.
        for turn in (self, *self.ancestors):
            turn._has_new_steps.set()
            if turn._watcher:
                turn._watcher.on_step(self, step)

    def _update_outcome(self) -> None:
        if self.workspace:
            changed_files = list(self.workspace.changed_files)
            self.outcome = replace(self.outcome, changed_files=changed_files, receipt=self.observations.receipt())

    def _close_answer(self) -> None:
        self.outcome = replace(
            self.outcome,
            usage=self.outcome.usage + self._answer.usage,
            refusals=self.outcome.refusals + self._answer.refusals,
        )

    def _final_outcome(self, ending: TurnEnding | LocumError | None) -> Outcome:
        outcome = replace(self.outcome, seconds=round(time.time() - self.outcome.started, 3))
        if isinstance(ending, TurnEnding) and ending.status == "done":
            if self._step_limit.is_passed:
                return replace(outcome, status="cut", cause=self._step_limit.reason)
            return replace(outcome, status="done", is_json=self._json_answer is not None)
        ending = self._stopped_as or ending or TurnEnding("stopped")
        if isinstance(ending, LocumError):
            return outcome.failed_with(ending)
        return replace(outcome, status=ending.status, cause=ending.reason)

    def _final_text(self, outcome: Outcome) -> str:
        if outcome.status != "done":
            return self._answer.text
        return self._json_answer or self._answer.final_text

    def _stop_as(self, ending: TurnEnding) -> None:
        if self.is_running:
            self._stopped_as = ending
            self.scope.cancel()
            self._close()

    def _adopt(self, child: "Turn") -> None:
        self._children.add(child)
        for ancestor in child.ancestors:
            ancestor.asks += 1

    def _release(self, child: "Turn") -> None:
        self._children.discard(child)
        beneath = self.outcome.usage_beneath + child.outcome.usage + child.outcome.usage_beneath
        self.outcome = replace(self.outcome, usage_beneath=beneath)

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
            self.parent._release(self)
        self.ended.set()
