"""The fields of a style that say how to read an agent's answers."""

import re
from typing import Literal

from locum.bridge.style.strict import Match, Strict

Meaning = Literal["retry", "interruption", "response", "token_limit", "content_filter", "error", "end"]


class Sign(Strict):
    """How an agent shows what became of one request to its model."""

    means: Meaning
    """After a `retry` the model starts again, and after an `interruption` it is asked to go on. A `response` is whole.
    A `token_limit` or `content_filter` cuts the turn, unless a `response` follows. An `error` fails the turn.
    An `end` is a record's last entry of a whole turn, for a record that is written after the agent has answered."""
    when: Match
    """Patterns, by dotted path, that must all fit."""
    text_at: str = ""
    """The dotted path to the text of a response, or to the cause of a retry, an interruption or an error."""
    input_tokens_at: str = ""
    """The dotted path to the size of a response's request, which tells a second attempt from a continuation."""


class RecordFile(Strict):
    """A file in which the agent notes what it does not report over ACP."""

    file: str
    """The file's path, which may hold `*` and `{session}`. Without `{session}`, only lines that name the session count.
    A line is JSON, or `key=value` pairs, whose keys have `_` in place of a dot."""
    query: str = ""
    """For an SQLite file: a query with `:session` that gives the latest entries as JSON, oldest first."""
    signs: list[Sign]
    """The signs to look for in each entry. The first that fits counts."""


class ImageCheck(Strict):
    """How to learn that a model takes no images, from an agent that would drop them unsaid."""

    method: str = ""
    """A request that lists the agent's models."""
    args: list[str] = []
    """Without `method`: arguments that make the agent print that list."""
    text_only: str
    """A pattern, with `{model}`, that is found in the list if the model takes no images."""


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
    crash_error: re.Pattern[str] | None = None
    """A pattern for the start of an error with which an adapter says that the engine behind it has ended."""
    error_update: Match = {}
    """Patterns, by dotted path, for an update that marks the turn as failed."""
    reset_update: Match = {}
    """Patterns, by dotted path, for a chunk that starts its message again."""
    new_message_id: Literal["message", "continuation", "continuation_or_retry"] = "message"
    """What a new `messageId` begins, with no tool call before it. The last is a retry unless a `usage_update` came."""
    signs: list[Sign] = []
    """Signs to look for in each update, in any other notification, and in a prompt's `result` or `error`."""
    records: list[RecordFile] = []
    """The agent's own files that hold further signs."""
    max_continuations: int = 0
    """The agent asks this often for the rest of a response that hit the token limit, and then gives up unsaid."""
    our_calls: list[Match] = []
    """Like `tools.ours`, for calls that the agent reports in another shape. These grant no permission."""
    image_check: ImageCheck | None = None
    """How to learn that a model takes no images."""
    cumulative_usage: bool = False
    """The agent counts tokens over the whole session, and not for each turn."""
