"""The errors that a caller can act on."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from pydantic import ValidationError

ErrorKind = Literal[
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
    "conflict",
    "invalid_answer",
    "no_sandbox",
    "no_tools",
    "internal",
]
MAX_FAULTS_DESCRIBED = 5


class LocumError(Exception):
    """Something went wrong.

    `cause` says what happened and `advice` says what to do next. `output` holds what another program printed,
    which is kept apart so that it can never pass for Locum's own words.
    """

    def __init__(self, kind: ErrorKind, cause: str, advice: str = "", output: str = "") -> None:
        super().__init__(kind, cause, advice, output)
        self.kind: ErrorKind = kind
        self.cause = cause
        self.advice = advice
        self.output = output
        self.conversation: str | None = None
        """The conversation whose turn failed, if one had begun."""
        self.partial_answer = ""
        """What the agent had said before its turn failed."""

    def __str__(self) -> str:
        message = f"{self.cause} {self.advice}".strip()
        return f"{message}\n{self.output}" if self.output else message

    def copy(self) -> "LocumError":
        """The same error with no traceback, for raising in another task."""
        return LocumError(self.kind, cause=self.cause, advice=self.advice, output=self.output)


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


def disk_error(error: OSError) -> LocumError:
    return LocumError("limit", f"{error}.", "Check that `state_dir` and `cache_dir` have room and can be written.")


def internal_error(error: Exception) -> LocumError:
    """For a bug in Locum. Whoever catches one logs its traceback."""
    return LocumError(
        "internal",
        cause=f"Locum failed: {error!r:.500}.",
        advice="Try again. If it recurs, please report it with a debug log (--verbose or LOCUM_LOG_FILE).",
    )


def describe_faults(error: "ValidationError") -> str:
    """The first few faults in some input, by name. Values are left out, as one may be a secret."""
    faults = []
    for each in error.errors()[:MAX_FAULTS_DESCRIBED]:
        fault = "unknown key" if each["type"] == "extra_forbidden" else each["msg"].removeprefix("Value error, ")
        place = ".".join(map(str, each["loc"]))
        faults.append(f"{place}: {fault}" if place else fault)
    return "; ".join(faults)
