"""Steps and whole conversations as text, for get_answer and for the command line."""

import textwrap
import time
from collections.abc import Iterator

from locum.bridge.usage import Usage
from locum.server.store.records import Exchange, Outcome, Step
from locum.server.tools import receipts

MAX_LINE_CHARACTERS = 200
AGE_UNITS = [("d", 86_400), ("h", 3600), ("min", 60)]


def one_line(text: str, width: int = MAX_LINE_CHARACTERS) -> str:
    flat = " ".join(text[: 4 * width].split())
    return flat if len(flat) <= width else flat[: width - 3] + "..."


def step_line(step: Step) -> str:
    """A step in one short line."""
    text = one_line(step.text)
    if step.kind == "message":
        return f"said: {text}"
    return text + _result_of(step)


def describe_usage(outcome: Outcome) -> str:
    """What a turn used, with the turns beneath it."""
    whole = _amount(outcome.usage + outcome.usage_beneath)
    if not outcome.usage_beneath.reported():
        return whole
    return f"{whole} in all, of which {_amount(outcome.usage_beneath)} beneath this turn"


def age(moment: float) -> str:
    seconds = max(time.time() - moment, 0)
    for unit, size in AGE_UNITS:
        if seconds >= size:
            return f"{seconds // size:.0f} {unit}"
    return f"{seconds:.0f} s"


def transcript(exchanges: list[Exchange]) -> str:
    turns = []
    for count, exchange in enumerate(exchanges, 1):
        turns.append("".join(f"{line}\n" for line in _turn_lines(count, exchange)))
    return "\n".join(turns)


def _turn_lines(count: int, exchange: Exchange) -> Iterator[str]:
    """What changes while a turn runs comes last, so that the pages before it stay as they are."""
    outcome = exchange.outcome
    yield f"--- turn {count}"
    yield textwrap.indent(exchange.prompt.rstrip("\n"), "> ", predicate=lambda _: True)
    for step in exchange.steps:
        yield _bullet(f"said: {step.text}" if step.kind == "message" else step.text + _result_of(step))
    if outcome.receipt:
        yield _bullet(f"saw: {receipts.describe(outcome.receipt)}")
    ending = str(outcome.to_error() or outcome.cause)
    yield from map(_bullet, filter(None, [ending, *outcome.notes]))
    if exchange.answer:
        yield exchange.answer
    yield f"--- {outcome.status}, {outcome.model or 'default'}, {outcome.elapsed:.1f} s, {describe_usage(outcome)}"


def _bullet(text: str) -> str:
    return "  * " + text.strip().replace("\n", "\n    ")


def _result_of(step: Step) -> str:
    return f" -> {step.result or 'running'}" if step.kind == "call" else ""


def _amount(usage: Usage) -> str:
    tokens = f"{usage.tokens:,} tokens"
    return f"{tokens} and {usage.cost:g} {usage.currency}" if usage.cost else tokens
