"""The limit on a turn's tool calls, which ends a model that would call on for ever."""

import anyio

from locum.bridge.errors import LocumError

# A model may make several calls at once. Those that arrive this soon were made before it could read the warning.
BATCH_SECONDS = 0.25


class StepLimit:
    """Counts one turn's tool calls."""

    def __init__(self, max_steps: int) -> None:
        self.was_warned = False
        self._max_steps = max_steps
        self._calls = 0

    @property
    def is_passed(self) -> bool:
        return self._calls > self._max_steps

    @property
    def reason(self) -> str:
        return f"The agent passed `max_steps` ({self._max_steps} tool calls). Ask it to go on, or raise the setting."

    def count_call(self) -> None:
        self._calls += 1

    async def warn(self) -> LocumError:
        """What a call past the limit gets in place of its result."""
        await anyio.sleep(BATCH_SECONDS)
        self.was_warned = True
        advice = "Answer now, with what you have and what is left to do. Another call ends your turn."
        return LocumError("limit", f"You have made your {self._max_steps} tool calls (`max_steps`).", advice)
