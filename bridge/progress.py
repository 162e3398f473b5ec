"""What a turn is doing now, for whoever waits on it."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass
class Progress:
    doing: str = "starting"
    heard: float = field(default_factory=time.monotonic)
    stderr: Callable[[], str] = str
    """Gives the end of what the agent's process has written to standard error."""
    scrub: Callable[[str], str] = str
    """Takes secrets out of the agent's words."""

    def report(self, doing: str) -> None:
        self.doing = " ".join(self.scrub(doing[:1000])[:200].split())
        self.heard = time.monotonic()

    @property
    def silence(self) -> float:
        return time.monotonic() - self.heard

    def last_words(self) -> str:
        tail = self.stderr()[-600:]
        return f" Its standard error ends: {tail}" if tail else ""
