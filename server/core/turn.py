"""A turn while it runs, and its place in the tree of turns."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import anyio

from locum.bridge.acp.answer import Answer
from locum.server.folder.paths import Folder
from locum.server.store.records import Conversation, Outcome


@dataclass(eq=False)
class Turn:
    conversation: Conversation
    folder: Folder | None
    prompt: str
    attachments: list[dict[str, Any]]
    model: str | None
    effort: str | None
    """As the call named them. They become the conversation's once the agent has taken them."""
    parent: "Turn | None"
    number: int = 0
    outcome: Outcome = field(default_factory=Outcome)
    answer: Answer = field(default_factory=Answer)
    text: bytes = b""
    """The answer, once the turn has ended."""
    asks: int = 0
    """Turns started beneath this one, if it is a top-level turn."""
    children: set["Turn"] = field(default_factory=set)
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    ended: anyio.Event = field(default_factory=anyio.Event)
    closing: bool = False
    """Its agent may no longer call this server."""
    _calls: dict[anyio.CancelScope, anyio.Event] = field(default_factory=dict)

    @property
    def lineage(self) -> list["Turn"]:
        """This turn and those above it, ending with the top-level one."""
        return [self, *(self.parent.lineage if self.parent else ())]

    def so_far(self) -> Outcome:
        """A turn counts as running until it is stored, even once its end is known."""
        return replace(self.outcome, status="running", error=None, cause="")

    def stop(self, cause: str) -> None:
        """Stop this turn and all beneath it. `ended` says when that is done."""
        if not self.closing:
            self.outcome.status, self.outcome.cause = "stopped", cause
            self.scope.cancel()
            self._stop_beneath()

    async def wind_up(self) -> None:
        """End what the turn's agent has left running here."""
        self._stop_beneath()
        for ended in [*self._calls.values(), *(child.ended for child in self.children)]:
            await ended.wait()

    @contextmanager
    def serving(self) -> Iterator[None]:
        """Around a call from the turn's agent, which is cancelled if the turn ends first."""
        with anyio.CancelScope() as scope:
            self._calls[scope] = anyio.Event()
            try:
                yield
            finally:
                self._calls.pop(scope).set()

    def note_change(self, path: Path) -> None:
        """A child's folder lies within its parent's, so each names the file in its own terms."""
        if self.folder and path.is_relative_to(self.folder.path):
            name = self.folder.name_of(path)
            if name not in self.outcome.changed_files:
                self.outcome.changed_files.append(name)

    def _stop_beneath(self) -> None:
        self.closing = True
        for child in self.children:
            child.stop("The turn above it ended.")
        for call in self._calls:
            call.cancel()
