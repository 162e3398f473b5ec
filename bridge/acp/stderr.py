"""The end of an agent's standard error, which several conversations may share."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

KEPT_BYTES = 4000
SHOWN_CHARACTERS = 1000
TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class Stderr:
    """What a process has written. A turn is shown only what came while it had the process to itself."""

    def __init__(self, scrub: Callable[[str], str]) -> None:
        self.size = 0
        self._scrub = scrub
        self._kept = b""
        self._turns = 0
        self._has_had_prompt = False
        self._hidden_bytes = 0

    def add(self, chunk: bytes) -> None:
        self._kept = (self._kept + chunk)[-KEPT_BYTES:]
        self.size += len(chunk)

    def mark_prompted(self) -> None:
        """Before its first prompt, a process has nothing of any conversation to tell."""
        self._has_had_prompt = True

    @contextmanager
    def during_turn(self) -> Iterator[None]:
        self._count_turns(+1)
        try:
            yield
        finally:
            self._count_turns(-1)

    def holds(self, pattern: re.Pattern[str]) -> bool:
        """This looks further back than `tail`, since a long stack trace may follow an error's own words."""
        return pattern.search(self._kept.decode(errors="replace")) is not None

    def tail(self) -> str:
        """What may be shown to any turn that is running now."""
        if self._has_had_prompt and self._turns != 1:
            return ""
        return self.since(self._hidden_bytes)

    def since(self, offset: int) -> str:
        """The end of what came after the first `offset` bytes, whoever it is about."""
        start = max(len(self._kept) - (self.size - offset), 0)
        # A colour code would disguise a secret, and a cut could halve one, so scrubbing comes between the two.
        text = TERMINAL_CODES.sub("", self._kept[start:].decode(errors="replace"))
        return self._scrub(text).strip()[-SHOWN_CHARACTERS:]

    def _count_turns(self, change: int) -> None:
        self._turns += change
        if self._has_had_prompt:
            self._hidden_bytes = self.size
