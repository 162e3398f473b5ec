"""The ACP messages of one process in the debug log, with no secret.

A secret that a model streams is split over several chunks, none of which can be recognised alone. So a chunk is
logged with the length of its text, and the text follows in one piece at the session's next tool call or result.
"""

import json
import logging
from collections.abc import Callable
from typing import Any

from locum.bridge.system.jsondata import dig, merge

log = logging.getLogger(__name__)

MAX_TRACED_CHARACTERS = 4000
CHUNK_KINDS = ("agent_message_chunk", "agent_thought_chunk")


class Trace:
    """Logs what passes between Locum and one peer."""

    def __init__(self, peer: str, scrub: Callable[[str], str]) -> None:
        self._peer = peer
        self._scrub = scrub
        self._session_by_request: dict[str, str] = {}
        self._unlogged: dict[str, dict[str, list[str]]] = {}
        """By session and kind of chunk, the pieces of text that are not in the log yet."""

    def sent(self, message: dict[str, Any]) -> None:
        if not log.isEnabledFor(logging.DEBUG):
            return
        if "id" in message and (session := dig(message, "params", "sessionId")):
            self._session_by_request[str(message["id"])] = str(session)
        self._log("to", message)

    def received(self, message: dict[str, Any]) -> None:
        if not log.isEnabledFor(logging.DEBUG):
            return
        session = str(dig(message, "params", "sessionId"))
        kind = dig(message, "params", "update", "sessionUpdate")
        text = dig(message, "params", "update", "content", "text")
        if kind in CHUNK_KINDS and isinstance(text, str):
            self._unlogged.setdefault(session, {}).setdefault(kind, []).append(text)
            message = merge(message, {"params": {"update": {"content": {"text": f"({len(text)} characters)"}}}})
        elif kind == "tool_call":
            self._log_text_of(session)
        elif "method" not in message:
            self._log_text_of(self._session_by_request.pop(str(message.get("id")), ""))
        self._log("from", message)

    def close(self) -> None:
        for session in list(self._unlogged):
            self._log_text_of(session)

    def _log_text_of(self, session: str) -> None:
        if chunks := self._unlogged.pop(session, None):
            texts = {kind: "".join(pieces) for kind, pieces in chunks.items()}
            self._log("text from", {"sessionId": session, **texts})

    def _log(self, label: str, message: dict[str, Any]) -> None:
        log.debug("%s %s: %s", label, self._peer, json.dumps(_scrubbed(message, self._scrub), ensure_ascii=False))


def _scrubbed(value: Any, scrub: Callable[[str], str], depth: int = 20) -> Any:
    """A copy with its strings scrubbed and cut short. That comes before encoding, which would respell a secret."""
    match value:
        case str():
            text = scrub(value)
            left_out = len(text) - MAX_TRACED_CHARACTERS
            return f"{text[:MAX_TRACED_CHARACTERS]}... ({left_out} more characters)" if left_out > 0 else text
        case list() | dict() if depth == 0:
            return "..."
        case list():
            return [_scrubbed(item, scrub, depth - 1) for item in value]
        case dict():
            return {key: _scrubbed(item, scrub, depth - 1) for key, item in value.items()}
    return value
