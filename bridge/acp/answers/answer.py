"""What an agent says in response to one prompt: its messages, and which of them are the answer."""

from collections.abc import Sequence
from typing import Protocol

from locum.bridge.progress import Progress
from locum.bridge.usage import Usage

# A closing remark such as "Done." never displaces an earlier message of more characters than this.
SUBSTANTIAL_CHARACTERS = 500


class AnswerListener(Protocol):
    """What hears of a turn's steps as they happen."""

    def on_text(self, text: str) -> None:
        """A piece of a message has come. It may yet be taken back."""

    def on_message(self, text: str) -> None:
        """A message is complete. This is called once for each, the last one included."""

    def on_own_tool_call(self, description: str) -> None:
        """The agent has begun a call to one of its built-in tools."""


class Answer:
    """The response to one prompt. It is whole once `Session.prompt` has ended, however that was."""

    def __init__(self, progress: Progress, listener: AnswerListener) -> None:
        self.progress = progress
        self.listener = listener
        self.usage = Usage()
        self.refusals: list[str] = []
        self._messages: list[str] = []

    @property
    def text(self) -> str:
        """Every complete message."""
        return _as_paragraphs(self._messages)

    @property
    def final_text(self) -> str:
        """The answer of a turn that is done: the last message, or all from a substantial one that is longer."""
        if not self._messages:
            return ""
        length_to_beat = max(len(self._messages[-1]), SUBSTANTIAL_CHARACTERS)
        longer = (index for index, message in enumerate(self._messages) if len(message) > length_to_beat)
        return _as_paragraphs(self._messages[next(longer, -1) :])

    @property
    def has_text(self) -> bool:
        return bool(self._messages)

    def add_message(self, text: str) -> None:
        if text.strip():
            self._messages.append(text)
            self.listener.on_message(text)

    def add_refusal(self, description: str) -> None:
        self.refusals.append(description)

    def add_usage(self, usage: Usage) -> None:
        self.usage += usage

    def set_tokens(self, tokens: Usage) -> None:
        """The agent's count for the whole turn replaces the sum of those that came with its chunks."""
        self.usage = tokens + Usage(cost=self.usage.cost, currency=self.usage.currency)


def _as_paragraphs(messages: Sequence[str]) -> str:
    parts: list[str] = []
    for message in messages:
        if parts and not (parts[-1].endswith("\n") or message.startswith("\n")):
            parts.append("\n\n")
        parts.append(message)
    return "".join(parts)
