"""From one turn's updates to its answer, usage and progress."""

from typing import Protocol

from locum.bridge.acp.jsonrpc import Message
from locum.bridge.acp.messages import MessageChunk, Notice, ThoughtChunk, ToolCallUpdate, Update
from locum.bridge.progress import Progress
from locum.bridge.style.schema import Acp
from locum.bridge.system.jsondata import matches
from locum.bridge.usage import Usage

MAX_ANSWER_CHARACTERS = 50_000_000


class AnswerListener(Protocol):
    """What hears of a turn's steps as they happen."""

    def on_text(self, text: str) -> None:
        """A piece of a message has come. It may yet be taken back."""

    def on_message(self, text: str) -> None:
        """A message is complete. This is called once for each, the last one included."""

    def on_own_tool_call(self, description: str) -> None:
        """The agent has begun a call to one of its built-in tools."""


class Answer:
    """Collects what an agent says in one turn."""

    def __init__(self, progress: Progress, listener: AnswerListener) -> None:
        self.progress = progress
        self.usage = Usage()
        self.refusals: list[str] = []
        self.is_too_long = False
        self._listener = listener
        self._chunks: list[str] = []
        self._length = 0
        self._tool_calls: dict[str, Message] = {}
        """The details of each call by its id. They are emptied when the call ends."""
        self._follows_tool_call = False
        self._possible_error = ""
        """A last chunk that may be the agent's error. It is held back until that is known."""
        self._is_marked_failed = False
        self._is_error_after_tool = False

    @property
    def text(self) -> str:
        # A character can be split over two chunks, as two halves of a surrogate pair.
        return "".join(self._chunks).encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")

    @property
    def final_text(self) -> str:
        """The answer of a turn that is done."""
        return self.text

    @property
    def is_empty(self) -> bool:
        """A turn with no text still counts if it did its work with tools."""
        used_tools = self._tool_calls and not self.refusals
        return not (used_tools or self.text.strip())

    def error_text(self) -> str | None:
        """The agent's words, if what looked like an answer is really its report of a failure."""
        if self._is_marked_failed:
            return self._possible_error or self.text
        if self._possible_error and (self._is_error_after_tool or not self.usage.has_tokens):
            return self._possible_error
        return None

    def details_of(self, call_id: str) -> Message:
        """A permission request may name a call by its id alone."""
        return self._tool_calls.get(call_id, {})

    def add_refusal(self, description: str) -> None:
        self.refusals.append(description)

    def add_usage(self, usage: Usage) -> None:
        self.usage += usage

    def set_tokens(self, tokens: Usage) -> None:
        """The agent's count for the whole turn replaces the sum of those that came with its chunks."""
        self.usage = tokens + Usage(cost=self.usage.cost, currency=self.usage.currency)

    def release_held_text(self) -> None:
        """What looked like an error was part of the answer."""
        held = self._possible_error
        self._possible_error = ""
        self._append(held)

    def apply(self, update: Update, quirks: Acp) -> None:
        if matches(quirks.error_update, update.raw):
            self._is_marked_failed = True
        match update:
            case MessageChunk():
                self._on_message(update, quirks)
            case ThoughtChunk():
                self.progress.report("thinking")
            case ToolCallUpdate():
                self._on_tool_call(update)
            case Notice():
                self.progress.report(update.text or self.progress.doing)

    def _on_tool_call(self, update: ToolCallUpdate) -> None:
        details = self._tool_calls.setdefault(update.id, {})
        details.update(update.details)
        self.progress.report(f"using {details.get('title', 'a tool')}")
        if update.is_start:
            self.release_held_text()
            self._follows_tool_call = True
        if update.is_end:
            details.clear()

    def _on_message(self, chunk: MessageChunk, quirks: Acp) -> None:
        if chunk.usage:
            self.add_usage(chunk.usage)
        if matches(quirks.reset_update, chunk.raw):
            self._start_again()
        if not chunk.text:
            return
        if self._is_noise(chunk.text, quirks):
            self.progress.report(chunk.text)
            return
        self.progress.report("answering")
        self.release_held_text()
        if self._is_marked_failed or (quirks.error_text and quirks.error_text.match(chunk.text)):
            self._hold(chunk.text, quirks)
        else:
            self._append(chunk.text)

    def _start_again(self) -> None:
        self._chunks = []
        self._length = 0
        self._possible_error = ""

    def _hold(self, text: str, quirks: Acp) -> None:
        self._possible_error = text
        pattern = quirks.error_after_tool
        self._is_error_after_tool = bool(self._tool_calls and pattern and pattern.match(text))

    def _is_noise(self, text: str, quirks: Acp) -> bool:
        if quirks.noise_in_tool and quirks.noise_in_tool.match(text) and any(self._tool_calls.values()):
            return True
        return any(pattern.match(text) for pattern in quirks.noise)

    def _append(self, text: str) -> None:
        if not text or self.is_too_long:
            return
        # What the agent says before and after using a tool are two messages, which must not run together.
        if self._follows_tool_call and self._chunks and not (self._chunks[-1][-1].isspace() or text[0].isspace()):
            text = "\n\n" + text
        self._follows_tool_call = False
        room = MAX_ANSWER_CHARACTERS - self._length
        self.is_too_long = len(text) > room
        self._chunks.append(text[:room])
        self._length += len(text)
        self._listener.on_text(self._chunks[-1])
