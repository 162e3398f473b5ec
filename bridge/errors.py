"""The failures that a caller can act on."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from pydantic import ValidationError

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


@contextmanager
def ungrouped() -> Iterator[None]:
    """Task groups wrap what passes through them. A lone exception comes out of this block as itself."""
    try:
        yield
    except ExceptionGroup as group:
        error: Exception = group
        while isinstance(error, ExceptionGroup) and len(error.exceptions) == 1:
            error = error.exceptions[0]
        raise error from None


def of_disk(error: OSError) -> Failure:
    return Failure("limit", f"{error}. Check that `state_dir` and `cache_dir` have room and can be written.")


def problems(error: "ValidationError") -> str:
    """The first few faults in some input, by name. Values are left out, as one may be a secret."""
    faults = []
    for each in error.errors()[:5]:
        fault = "unknown key" if each["type"] == "extra_forbidden" else each["msg"].removeprefix("Value error, ")
        faults.append(f"{'.'.join(map(str, each['loc']))}: {fault}".removeprefix(": "))
    return "; ".join(faults)
