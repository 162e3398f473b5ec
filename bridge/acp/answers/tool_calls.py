"""The tool calls that an agent reports in one turn, and which of them use its own tools."""

import json
from collections.abc import Callable

from locum.bridge.acp.jsonrpc import Message
from locum.bridge.acp.messages import ToolCallUpdate

MAX_DESCRIPTION_CHARACTERS = 200


class ToolCalls:
    """Keeps the details of the calls that are open, and announces each call to a built-in tool once."""

    def __init__(
        self, *, is_ours: Callable[[Message], bool], scrub: Callable[[str], str], announce: Callable[[str], None]
    ) -> None:
        self._is_ours = is_ours
        self._scrub = scrub
        self._announce = announce
        self._open: dict[str, Message] = {}
        self._classified: set[str] = set()
        """The calls that have been announced, or found to be for Locum's tools."""

    @property
    def any_made(self) -> bool:
        return bool(self._open or self._classified)

    @property
    def any_open(self) -> bool:
        return bool(self._open)

    def details_of(self, call_id: str) -> Message:
        return self._open.get(call_id, {})

    def apply(self, update: ToolCallUpdate) -> None:
        if update.is_start and update.id not in self._open:
            self._classified.discard(update.id)  # Some providers number their calls afresh in each response.
        details = self._open.setdefault(update.id, {})
        details.update(update.details)
        # A call is often reported before its arguments are known.
        if update.is_end or details.get("rawInput") or details.get("locations"):
            self._classify(update.id)
        if update.is_end:
            del self._open[update.id]

    def close(self) -> None:
        for call_id in self._open:
            self._classify(call_id)

    def _classify(self, call_id: str) -> None:
        if call_id in self._classified:
            return
        self._classified.add(call_id)
        details = self._open[call_id]
        if not self._is_ours(details):
            self._announce(self._describe(details))

    def _describe(self, details: Message) -> str:
        name = details.get("name")
        description = str(details.get("title") or name or "a tool")
        if arguments := details.get("rawInput"):
            description = f"{name or description} {json.dumps(arguments, ensure_ascii=False)}"
        # The text is cut after scrubbing, so that no half of a secret remains.
        scrubbed = self._scrub(description[: 5 * MAX_DESCRIPTION_CHARACTERS])
        return " ".join(scrubbed[:MAX_DESCRIPTION_CHARACTERS].split()).encode(errors="replace").decode()
