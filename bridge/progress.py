"""What a turn is doing now, for whoever waits on it."""

import time
from collections.abc import Callable

MAX_DOING_CHARACTERS = 200


class Progress:
    """The latest sign of life from some work, such as a turn or an install."""

    def __init__(self, doing: str = "starting") -> None:
        self.doing = doing
        self._last_heard = time.monotonic()
        self._read_stderr: Callable[[], str] = str
        self._scrub: Callable[[str], str] = str

    def follow_process(self, read_stderr: Callable[[], str], scrub: Callable[[str], str]) -> None:
        """From now on the work is done by a process, whose words may hold secrets."""
        self._read_stderr = read_stderr
        self._scrub = scrub

    def report(self, doing: str) -> None:
        self._last_heard = time.monotonic()
        if doing != self.doing:
            # The text is cut after scrubbing, so that no half of a secret remains.
            scrubbed = self._scrub(doing[: 5 * MAX_DOING_CHARACTERS])
            self.doing = " ".join(scrubbed[:MAX_DOING_CHARACTERS].split())

    @property
    def silence(self) -> float:
        """Seconds since the last report."""
        return time.monotonic() - self._last_heard

    @property
    def stderr_tail(self) -> str:
        return self._read_stderr()
