"""Judging how a turn ended, from the agent's result and from the signs that came before it."""

from dataclasses import dataclass
from typing import Literal

from locum.bridge.acp.agent_errors import ErrorReader
from locum.bridge.acp.answers.reader import MAX_ANSWER_CHARACTERS, AnswerReader
from locum.bridge.acp.messages import PromptResult
from locum.bridge.errors import LocumError

EARLY_ENDINGS = {
    "max_tokens": "The model reached its token limit.",
    "token_limit": "The model reached its token limit.",
    "refusal": "The model ended with a refusal.",
    "content_filter": "The provider's content filter stopped the model.",
}


@dataclass(frozen=True)
class TurnEnding:
    """How a turn ended, if not with an error."""

    status: Literal["done", "stopped", "cut"]
    reason: str = ""


def conclude(result: PromptResult, reader: AnswerReader, *, error_text: str | None, errors: ErrorReader) -> TurnEnding:
    """Raises the error of a turn that has failed."""
    answer = reader.answer
    if reader.is_too_long:
        raise LocumError("limit", f"The answer passed {MAX_ANSWER_CHARACTERS:,} characters.", "Ask for less.")
    if error_text is not None and not reader.cut_by:
        raise errors.in_turn(error_text)
    if result.stop_reason == "cancelled":
        return TurnEnding("stopped", _reason_for("cancelled"))
    stop_reason = reader.cut_by or result.stop_reason
    if stop_reason != "end_turn":
        reason = _reason_for(stop_reason)
        if reader.held_text:
            reason += " " + " ".join(errors.message_of(reader.held_text).split())
        return TurnEnding("cut", reason)
    if reader.is_empty:
        when = " after a refusal" if answer.refusals else ""
        raise LocumError(
            "empty_answer",
            cause=f"{errors.agent.name} ended its turn{when} with no answer.",
            advice="Ask again, or choose another model.",
            output=answer.progress.stderr_tail,
        )
    return TurnEnding("done")


def _reason_for(stop_reason: str) -> str:
    sentence = EARLY_ENDINGS.get(stop_reason, "The agent ended its turn early.")
    return f"{sentence} ({stop_reason})"
