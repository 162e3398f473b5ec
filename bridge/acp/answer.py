"""From one turn's updates to its answer, usage and progress."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from locum.bridge.acp.jsonrpc import Message
from locum.bridge.errors import LocumError
from locum.bridge.progress import Progress
from locum.bridge.style.schema import Acp
from locum.bridge.system.jsondata import dig, matches

MAX_ANSWER_CHARACTERS = 50_000_000
TOKEN_COUNTS = {
    "inputTokens": "input_tokens",
    "outputTokens": "output_tokens",
    "thoughtTokens": "thought_tokens",
    "cachedReadTokens": "cached_read_tokens",
    "cachedWriteTokens": "cached_write_tokens",
    "totalTokens": "total_tokens",
}
CALL_FIELDS = ("name", "title", "kind", "locations", "rawInput", "_meta")


def token_counts(usage: Any) -> Counter[str]:
    return +Counter({ours: count for theirs, ours in TOKEN_COUNTS.items() if type(count := dig(usage, theirs)) is int})


@dataclass
class Answer:
    progress: Progress = field(default_factory=Progress)
    on_text: Callable[[str], None] | None = None
    """Hears each piece of the answer as it comes."""
    tokens: Counter[str] = field(default_factory=Counter)
    cost: Message = field(default_factory=dict)
    refusals: list[str] = field(default_factory=list)
    calls: dict[str, Message] = field(default_factory=dict)
    """The agent's tool calls by id. A permission request may name only the id."""
    suspect: str = ""
    """A last chunk that may be the agent's error. It is held back until that is known."""
    overflow: LocumError | None = None
    _chunks: list[str] = field(default_factory=list)
    _length: int = 0
    _after_tool: bool = False
    _error_update: bool = False
    _late_error: bool = False

    @property
    def marked_failed(self) -> bool:
        """The turn has failed, whatever tokens it used."""
        return self._error_update or (self._late_error and bool(self.suspect))

    @property
    def text(self) -> str:
        # A character can be split over two chunks, as two halves of a surrogate pair.
        return "".join(self._chunks).encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")

    def apply(self, update: Message, quirks: Acp) -> None:
        self._error_update |= matches(quirks.error_update, update)
        match update.get("sessionUpdate"):
            case "agent_message_chunk":
                self._message(update, quirks)
            case "agent_thought_chunk":
                self.progress.report("thinking")
            case "tool_call" | "tool_call_update" as kind:
                call = self.calls.setdefault(str(update.get("toolCallId")), {})
                call |= {key: update[key] for key in CALL_FIELDS if update.get(key)}
                self.progress.report(f"using {call.get('title', 'a tool')}")
                if kind == "tool_call":
                    self.clear_suspect()
                    self._after_tool = True
                if update.get("status") in ("completed", "failed"):
                    call.clear()
            case "notice":
                self.progress.report(str(update.get("title") or update.get("message") or self.progress.doing))

    def clear_suspect(self) -> None:
        """What looked like an error was part of the answer."""
        suspect, self.suspect = self.suspect, ""
        self._add(suspect)

    def _message(self, update: Message, quirks: Acp) -> None:
        self.tokens += token_counts(dig(update, "_meta", "usage"))
        if matches(quirks.reset_update, update):
            self._chunks, self._length, self.suspect = [], 0, ""
        text = dig(update, "content", "text")
        if not (text and isinstance(text, str)):
            return
        if self._is_noise(text, quirks):
            self.progress.report(text)
            return
        self.progress.report("answering")
        self.clear_suspect()
        if self._error_update or (quirks.error_text and quirks.error_text.match(text)):
            self.suspect = text
            self._late_error = bool(self.calls and quirks.error_after_tool and quirks.error_after_tool.match(text))
        else:
            self._add(text)

    def _is_noise(self, text: str, quirks: Acp) -> bool:
        if quirks.noise_in_tool and quirks.noise_in_tool.match(text) and any(self.calls.values()):
            return True
        return any(pattern.match(text) for pattern in quirks.noise)

    def _add(self, text: str) -> None:
        if not text or self.overflow:
            return
        # What the agent says before and after using a tool are two messages, which must not run together.
        if self._after_tool and self._chunks and not (self._chunks[-1][-1].isspace() or text[0].isspace()):
            text = "\n\n" + text
        self._after_tool = False
        room = MAX_ANSWER_CHARACTERS - self._length
        if len(text) > room:
            self.overflow = LocumError(
                "limit", f"The answer passed {MAX_ANSWER_CHARACTERS:,} characters. Ask for less."
            )
        self._chunks.append(text[:room])
        self._length += len(text)
        if self.on_text:
            self.on_text(self._chunks[-1])
