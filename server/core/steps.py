"""The steps of one turn: the messages and tool calls on the way to its answer."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace

from locum.server.store.records import RECENT_STEPS, Step, StepKind

MAX_STEP_CHARACTERS = 100_000


class StepLog:
    """Keeps in memory only the last few steps, and those that the store has yet to get."""

    def __init__(self, on_step: Callable[[Step], None]) -> None:
        """`on_step` hears of a step when it begins, and of a call again when it ends."""
        self.last_message = ""
        self._on_step = on_step
        self._count = 0
        self._recent: deque[Step] = deque(maxlen=RECENT_STEPS)
        self._unsaved: dict[int, Step] = {}
        self._held_message: str | None = None

    @property
    def recent(self) -> list[Step]:
        return list(self._recent)

    @property
    def unsaved(self) -> list[Step]:
        return list(self._unsaved.values())

    def add_message(self, text: str) -> None:
        """A message becomes a step only once something follows it. Otherwise it is the answer."""
        self._release_message()
        self.last_message = text
        self._held_message = text

    def add(self, kind: StepKind, text: str, result: str = "") -> Step:
        self._release_message()
        return self._append(kind, text, result)

    def end_call(self, step: Step, result: str) -> None:
        ended = replace(step, result=result)
        if step in self._recent:
            self._recent[self._recent.index(step)] = ended
        self._publish(ended)

    def mark_saved(self, steps: list[Step]) -> None:
        for step in steps:
            if self._unsaved.get(step.position) is step:  # Otherwise its call has ended meanwhile.
                del self._unsaved[step.position]

    def _release_message(self) -> None:
        if self._held_message is not None:
            self._append("message", self._held_message, result="")
            self._held_message = None

    def _append(self, kind: StepKind, text: str, result: str) -> Step:
        left_out = len(text) - MAX_STEP_CHARACTERS
        if left_out > 0:
            text = f"{text[:MAX_STEP_CHARACTERS]}... ({left_out:,} more characters)"
        # The store takes only valid Unicode.
        step = Step(position=self._count, kind=kind, text=text.encode(errors="replace").decode(), result=result)
        self._count += 1
        self._recent.append(step)
        self._publish(step)
        return step

    def _publish(self, step: Step) -> None:
        self._unsaved[step.position] = step
        self._on_step(step)
