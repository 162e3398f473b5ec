"""From one prompt's updates, and the agent's records, to its answer and progress."""

from collections.abc import Callable, Sequence

from locum.bridge.acp.agent_errors import RATE_LIMIT
from locum.bridge.acp.answers.answer import Answer
from locum.bridge.acp.answers.attempts import Attempt, join_attempts
from locum.bridge.acp.answers.open_message import OpenMessage
from locum.bridge.acp.answers.record_reader import RecordReader
from locum.bridge.acp.answers.recorded_attempts import split_as_recorded
from locum.bridge.acp.answers.signs import SignMatch, recognise
from locum.bridge.acp.answers.tool_calls import ToolCalls
from locum.bridge.acp.jsonrpc import Message
from locum.bridge.acp.messages import MessageChunk, Notice, ThoughtChunk, ToolCallUpdate, Update, UsageUpdate
from locum.bridge.style.answer_quirks import AnswerQuirks, Meaning
from locum.bridge.system.jsondata import matches

MAX_ANSWER_CHARACTERS = 50_000_000
MAX_KEPT_SIGNS = 50


class AnswerReader:
    """Fills in an `Answer`. Call `close` when the prompt has ended, however it ended."""

    def __init__(
        self,
        answer: Answer,
        quirks: AnswerQuirks,
        *,
        records: Sequence[RecordReader],
        is_ours: Callable[[Message], bool],
        scrub: Callable[[str], str],
    ) -> None:
        self.answer = answer
        self.calls = ToolCalls(is_ours=is_ours, scrub=scrub, announce=answer.listener.on_own_tool_call)
        self.is_too_long = False
        self.cut_by: Meaning | None = None
        """What ended the model's last response early, if a sign says so."""
        self.awaits_end = any(sign.means == "end" for record in quirks.records for sign in record.signs)
        """A record is written late, and has not yet shown the turn's end."""
        self.held_text = ""
        """A last chunk that may be the agent's error. It is held back until that is known."""
        self._quirks = quirks
        self._progress = answer.progress
        self._records = records
        self._logged: list[SignMatch] = []
        """The latest signs from the agent's logs."""
        self._message = OpenMessage()
        self._unchecked: OpenMessage | None = None
        """An ended message that may hide a retry. The agent records it only after it has reported the tool call."""
        self._length = 0
        self._reported_error = ""
        self._is_marked_failed = False
        self._is_error_after_tool = False
        for record in records:
            record.skip_to_end()

    @property
    def is_empty(self) -> bool:
        """A turn with no text still counts if it did its work with tools."""
        used_tools = self.calls.any_made and not self.answer.refusals
        return not (used_tools or self.answer.has_text)

    def error_text(self) -> str | None:
        """The agent's words, if what looked like the end of an answer is really a failure."""
        if self._is_marked_failed:
            return self.held_text or self._reported_error or join_attempts(self._message.attempts)
        if self.held_text and (self._is_error_after_tool or not self.answer.usage.has_tokens):
            return self.held_text
        return self._reported_error or None

    def apply(self, update: Update) -> None:
        if matches(self._quirks.error_update, update.raw):
            self._is_marked_failed = True
        is_sign = self.apply_sign(update.raw)
        match update:
            case MessageChunk():
                self._on_chunk(update)
            case ThoughtChunk() if not is_sign:
                self._progress.report("thinking")
            case ToolCallUpdate():
                self._on_tool_call(update)
            case UsageUpdate():
                self._message.keep_attempt()
            case Notice():
                self._progress.report(update.text or self._progress.doing)

    def apply_sign(self, document: Message) -> bool:
        """Act on the sign in an update, a notification or an error, and say whether there was one."""
        sign = recognise(self._quirks.signs, document)
        if not sign:
            return False
        if sign.means == "retry":
            self._message.retract_attempt()
        elif sign.means == "interruption":
            self._message.interrupt_attempt()
        self._act_on(sign)
        return True

    def read_logs(self) -> None:
        for record in self._records:
            if record.is_log:
                for sign in record.read():
                    self._logged.append(sign)
                    self._act_on(sign)
        del self._logged[:-MAX_KEPT_SIGNS]

    def release_held_text(self) -> None:
        """What looked like an error was part of the answer."""
        held = self.held_text
        self.held_text = ""
        self._append(held)

    def close(self) -> None:
        self._complete_unchecked()
        self.calls.close()
        attempts = self._attempts_of(self._message)
        self._message = OpenMessage()
        self.answer.add_message(join_attempts(attempts))
        limit = self._quirks.max_continuations
        if limit and _count_continuations(attempts) >= limit:
            self.cut_by = "token_limit"

    def _act_on(self, sign: SignMatch) -> None:
        match sign.means:
            case "retry" | "interruption":
                self._progress.report(_describe_retry(sign.text))
            case "token_limit" | "content_filter":
                self.cut_by = sign.means
            case "response":
                self.cut_by = None
            case "error":
                self._reported_error = sign.text
            case "end":
                self.awaits_end = False

    def _on_tool_call(self, update: ToolCallUpdate) -> None:
        if update.is_start:
            self.release_held_text()
            self._end_message()
        title = update.details.get("title") or self.calls.details_of(update.id).get("title", "a tool")
        self.calls.apply(update)
        if not update.is_end:
            self._progress.report(f"using {title}")
        elif self.calls.any_open:
            self._progress.report("using its tools")
        else:
            self._progress.report("waiting for its model")

    def _on_chunk(self, chunk: MessageChunk) -> None:
        quirks = self._quirks
        if chunk.usage:
            self.answer.add_usage(chunk.usage)
        if matches(quirks.reset_update, chunk.raw):
            self.held_text = ""
            self._message = OpenMessage()
        if not chunk.text or self._is_noise(chunk.text):
            return
        self._progress.report("answering")
        self.release_held_text()
        if self._is_marked_failed or (quirks.error_text and quirks.error_text.match(chunk.text)):
            self._hold(chunk.text)
            return
        if chunk.message_id:
            self._follow_id(chunk.message_id)
        self._append(chunk.text)

    def _follow_id(self, message_id: str) -> None:
        if self._message.id not in ("", message_id):
            match self._quirks.new_message_id:
                case "message":
                    self._end_message()
                case "continuation":
                    self._message.keep_attempt()
                case "continuation_or_retry":
                    self._message.retract_attempt()
        self._message.id = message_id

    def _hold(self, text: str) -> None:
        self.held_text = text
        pattern = self._quirks.error_after_tool
        self._is_error_after_tool = bool(self.calls.any_made and pattern and pattern.match(text))

    def _is_noise(self, text: str) -> bool:
        quirks = self._quirks
        if quirks.noise_in_tool and quirks.noise_in_tool.match(text) and self.calls.any_open:
            return True
        return any(pattern.match(text) for pattern in quirks.noise)

    def _append(self, text: str) -> None:
        if not text or self.is_too_long:
            return
        self._complete_unchecked()
        room = MAX_ANSWER_CHARACTERS - self._length
        self.is_too_long = len(text) > room
        self._length += len(text)
        separator = "\n\n" if self._message.is_empty and self.answer.has_text else ""
        self._message.add(text[:room])
        self.answer.listener.on_text(separator + text[:room])

    def _end_message(self) -> None:
        message = self._message
        self._message = OpenMessage()
        if message.has_paused and self._records:
            self._unchecked = message
        else:
            self.answer.add_message(join_attempts(message.attempts))

    def _complete_unchecked(self) -> None:
        if message := self._unchecked:
            self._unchecked = None
            self.answer.add_message(join_attempts(self._attempts_of(message)))

    def _attempts_of(self, message: OpenMessage) -> list[Attempt]:
        """The attempts as they were streamed, or as the agent's records tell them apart."""
        self.read_logs()
        stored = [sign for record in self._records if not record.is_log for sign in record.read()]
        for sign in stored:
            if sign.means not in ("retry", "interruption"):  # A database also tells of retries that are over.
                self._act_on(sign)
        signs = stored or self._logged
        if not any(sign.means == "response" for sign in signs):
            return message.attempts
        return split_as_recorded("".join(attempt.text for attempt in message.attempts), signs)


def _describe_retry(cause: str) -> str:
    if RATE_LIMIT.search(cause):
        return "rate-limited, and retrying"
    return f"retrying after an error: {cause}" if cause else "retrying after an error"


def _count_continuations(attempts: Sequence[Attempt]) -> int:
    """How often the model was asked to go on after a whole response."""
    kept = [attempt for attempt in attempts if attempt.status == "kept" and attempt.text]
    if len(kept) > 1 and join_attempts(kept[:2]) == join_attempts(kept[1:2]):
        kept = kept[1:]  # The second response began again.
    return len(kept) - 1
