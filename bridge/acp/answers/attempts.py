"""Putting one message together from a model's attempts at it: broken off, begun again, or continued."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

# Two texts that open with this many equal characters are two attempts at one message.
SAME_OPENING_CHARACTERS = 60
MIN_OPENING_CHARACTERS = 10
UNFINISHED_SENTENCE = re.compile(r"(?:[^.!?:\n]|[.:](?=\S)){1,200}")
SENTENCE_OPENING = re.compile(r"\s*[A-Z][A-Za-z']*[,:]? ")

AttemptStatus = Literal["kept", "interrupted", "retracted"]


@dataclass(frozen=True)
class Attempt:
    """What a model said in one response."""

    text: str
    status: AttemptStatus = "kept"
    """An interrupted response broke off, and the model was asked to go on. It may have begun again all the same."""


def join_attempts(attempts: Sequence[Attempt]) -> str:
    """The message, whole and once."""
    message = ""
    was_interrupted = False
    for attempt in attempts:
        if attempt.status == "retracted" or not attempt.text:
            continue
        if _repeats_opening(message, attempt.text) or (was_interrupted and _starts_afresh(message, attempt.text)):
            message = ""
        message += attempt.text
        was_interrupted = attempt.status == "interrupted"
    # A character can be split over two chunks, as two halves of a surrogate pair.
    return message.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def _repeats_opening(earlier: str, later: str) -> bool:
    opening = earlier.strip()[:SAME_OPENING_CHARACTERS]
    return len(opening) >= MIN_OPENING_CHARACTERS and later.lstrip().startswith(opening)


def _starts_afresh(earlier: str, later: str) -> bool:
    """Whether a new sentence follows half of a first one. A wrong guess can lose no more than that half."""
    if later.startswith(earlier):
        return True
    return bool(UNFINISHED_SENTENCE.fullmatch(earlier) and SENTENCE_OPENING.match(later))
