"""The message that an agent is streaming, until it is complete."""

import time

from locum.bridge.acp.answers.attempts import Attempt, AttemptStatus

# No agent tries a request again sooner than this.
RETRY_PAUSE_SECONDS = 0.5


class OpenMessage:
    """The chunks of one message, grouped by the model's attempts."""

    def __init__(self) -> None:
        self.id = ""
        self.has_paused = False
        """The stream stood still for long enough to hide a retry."""
        self._attempts: list[Attempt] = []
        self._chunks: list[str] = []
        self._last_heard = 0.0

    @property
    def is_empty(self) -> bool:
        return not (self._attempts or self._chunks)

    @property
    def attempts(self) -> list[Attempt]:
        return [*self._attempts, Attempt("".join(self._chunks))]

    def add(self, text: str) -> None:
        now = time.monotonic()
        if not self.is_empty and now - self._last_heard > RETRY_PAUSE_SECONDS:
            self.has_paused = True
        self._last_heard = now
        self._chunks.append(text)

    def keep_attempt(self) -> None:
        """The model's response has ended, so no later retry takes it back."""
        self._end_attempt("kept")

    def interrupt_attempt(self) -> None:
        self._end_attempt("interrupted")

    def retract_attempt(self) -> None:
        self._chunks = []

    def _end_attempt(self, status: AttemptStatus) -> None:
        if self._chunks:
            self._attempts.append(Attempt("".join(self._chunks), status))
            self._chunks = []
