"""The prompt of `locum ask`, from its words and its standard input."""

import os
import select
import stat
import sys

from locum.bridge.errors import LocumError
from locum.server.core.requests import MAX_PROMPT_CHARACTERS

READ_INPUT = "-"
MAX_SILENCE_SECONDS = 10
MAX_BYTES_IN_A_CHARACTER = 4


def read_prompt(words: list[str]) -> str:
    text_words = _without_outer_dashes(words)
    typed = " ".join(text_words).encode(errors="replace").decode()
    has_outer_dash = text_words != words
    is_piped = _is_piped_or_redirected()
    if is_piped and READ_INPUT not in words:
        _wait_for_input()
    piped = _read_all() if is_piped or has_outer_dash else ""
    return "\n\n".join(part for part in (typed, piped) if part.strip())


def _without_outer_dashes(words: list[str]) -> list[str]:
    """A dash between other words may be part of the sentence, as in `is 3 - 2 odd`."""
    positions = [position for position, word in enumerate(words) if word != READ_INPUT]
    return words[positions[0] : positions[-1] + 1] if positions else []


def _is_piped_or_redirected() -> bool:
    """Terminals and /dev/null are character devices."""
    return not stat.S_ISCHR(os.fstat(sys.stdin.fileno()).st_mode)


def _wait_for_input() -> None:
    """A program that starts Locum may leave it a pipe that it never writes to or closes."""
    ready, _, _ = select.select([sys.stdin], [], [], MAX_SILENCE_SECONDS)
    if not ready:
        raise LocumError(
            "bad_input",
            cause=f"Standard input is a pipe that has stayed silent for {MAX_SILENCE_SECONDS} s.",
            advice="Add the word - to wait for it, or </dev/null to ask without it.",
        )


def _read_all() -> str:
    """This reads just past the limit on a prompt, so that endless input is refused too."""
    data = sys.stdin.buffer.read(MAX_BYTES_IN_A_CHARACTER * (MAX_PROMPT_CHARACTERS + 2))
    return data.decode("utf-8-sig", "replace")
