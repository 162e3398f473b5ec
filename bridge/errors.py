"""The failures that a caller can act on."""

from typing import Literal

Kind = Literal[
    "bad_input",
    "not_allowed",
    "limit",
    "busy",
    "unknown_conversation",
    "unknown_model",
    "not_installed",
    "not_logged_in",
    "not_isolated",
    "rate_limited",
    "model_error",
    "empty_answer",
    "agent_crashed",
    "timeout",
]


class Failure(Exception):
    """Something went wrong. The text gives the cause, then the next step."""

    def __init__(self, kind: Kind, text: str) -> None:
        super().__init__(text)
        self.kind: Kind = kind
