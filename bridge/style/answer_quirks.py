"""The fields of a style that say how to read an agent's answers."""

import re

from locum.bridge.style.strict import Match, Strict


class AnswerQuirks(Strict):
    """How an agent mixes notices, errors and retries into its answer. These fields lie directly in `acp`."""

    quiet: float = 0
    """Text can follow the end of a turn: wait for this many seconds of silence."""
    noise: list[re.Pattern[str]] = []
    """Patterns for the start of a chunk of text that is the agent's own notice, and no part of its answer."""
    noise_in_tool: re.Pattern[str] | None = None
    """Like `noise`, but only while a tool is running, when the model cannot be speaking."""
    error_text: re.Pattern[str] | None = None
    """A pattern for the start of a last chunk that reports a failure, in a turn that used no tokens."""
    error_after_tool: re.Pattern[str] | None = None
    """Like `error_text`, for a turn that called a tool and so has used tokens anyway."""
    error_update: Match = {}
    """Patterns, by dotted path, for an update that marks the turn as failed."""
    reset_update: Match = {}
    """Patterns, by dotted path, for a chunk that starts the answer again."""
    cumulative_usage: bool = False
    """The agent counts tokens over the whole session, and not for each turn."""
