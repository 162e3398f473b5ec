"""From results to text: header lines, a blank line, then the answer exactly as it was given."""

import json
import re
from dataclasses import asdict, dataclass, field
from typing import Any

from locum.bridge.access import covers
from locum.bridge.acp.messages import ImageBlock
from locum.bridge.errors import LocumError
from locum.bridge.progress import Progress
from locum.bridge.wording import counted, some_of
from locum.server.core.requests import TurnResult
from locum.server.core.turn import Turn
from locum.server.store.database import CUT_BY_RESTART
from locum.server.store.records import Outcome
from locum.server.tools import receipts
from locum.server.tools.next_calls import Reader, spell_call, to_apply, to_read_on, to_see_diff
from locum.server.tools.paging import Page, to_page
from locum.server.tools.transcript import describe_usage, step_line

MAX_ITEMS_LISTED = 30
SILENCE_WORTH_EXPLAINING = 10
CONFIG_LINE = re.compile(r'\n("/.*" = .*)')


@dataclass(frozen=True)
class Reply:
    """A tool's result."""

    header: list[str]
    body: str = ""
    meta: dict[str, Any] = field(default_factory=dict)
    """What programs read, as `_meta.locum`."""
    image: ImageBlock | None = None
    """Sent after the text, to a sub-agent."""
    summary: str = "ok"
    """How the call went, for the turn's steps, such as `exit 1`."""

    @property
    def is_error(self) -> bool:
        return "error" in self.meta

    @property
    def head(self) -> str:
        # An agent's words must not add a line to the header, or end it.
        return "\n".join(" ".join(line.split()) for line in self.header)

    @property
    def text(self) -> str:
        return f"{self.head}\n\n{self.body}" if self.header else self.body


def headline(meta: dict[str, Any], *, confirmed: bool = True) -> str:
    shown = {key: meta[key] for key in ("status", "agent", "model", "conversation") if key in meta}
    if not confirmed:
        shown["model"] += " (unconfirmed)"
    return " | ".join(f"{key}: {value}" for key, value in shown.items())


def render_error(error: LocumError, conversation: str | None = None) -> Reply:
    """Another program's output is the body, where it keeps its lines."""
    meta = {"status": "failed", "error": error.kind}
    if conversation:
        meta["conversation"] = conversation
    return Reply([headline(meta), f"error: {error.kind}: {error.cause}", *_advice(error.advice)], error.output, meta)


def render_turn(result: TurnResult, reader: Reader) -> Reply:
    page = to_page(result.answer)
    meta = _turn_meta(result, page)
    return Reply(_turn_header(result, page, meta, reader), page.text, meta)


def render_header(result: TurnResult) -> Reply:
    """For the command line, which shows the answer by itself, and whole."""
    meta = _turn_meta(result, Page())
    return Reply(_turn_header(result, Page(), meta, "commands"), meta=meta)


def describe_progress(turn: Turn) -> str:
    """One line on a running turn, for a progress notification or a task's status."""
    text = f"{turn.conversation.agent}: {doing(turn.outcome, turn.progress)}"
    steps = turn.steps.recent
    return f"{text} Last step: {step_line(steps[-1])}" if steps else text


def activity(outcome: Outcome, progress: Progress) -> str:
    return f"{progress.doing}; running for {outcome.elapsed:.0f} s, silent for {progress.silence:.0f} s."


def doing(outcome: Outcome, progress: Progress | None) -> str:
    if not progress:
        return f"running for {outcome.elapsed:.0f} s, in another Locum server"
    text = activity(outcome, progress)
    # A rate limit may show nowhere but on standard error.
    return text + _quote_output(progress.stderr_tail) if progress.silence > SILENCE_WORTH_EXPLAINING else text


def _turn_meta(result: TurnResult, page: Page) -> dict[str, Any]:
    outcome = result.outcome
    always: dict[str, Any] = {
        "status": outcome.status,
        "conversation": result.conversation.id,
        "agent": result.conversation.agent,
        "model": outcome.model or "default",
        "changed_files": outcome.changed_files,
    }
    optional = {
        "draft": outcome.is_draft,
        "usage": _usage_document(outcome),
        "receipt": outcome.receipt and asdict(outcome.receipt),
        "next_offset": page.next_offset,
        "error": outcome.error,
    }
    meta = always | {key: value for key, value in optional.items() if value}
    if result.json_answer is not None:
        meta["data"] = json.loads(result.json_answer)
    return meta


def _usage_document(outcome: Outcome) -> dict[str, Any]:
    document: dict[str, Any] = outcome.usage.reported()
    if beneath := outcome.usage_beneath.reported():
        document["beneath"] = beneath
    return document


def _turn_header(result: TurnResult, page: Page, meta: dict[str, Any], reader: Reader) -> list[str]:
    outcome = result.outcome
    conversation = result.conversation.id
    header = [headline(meta, confirmed=outcome.confirmed)]
    if outcome.status == "running":
        header.append(f"next: {spell_call('get_answer', conversation=conversation)}")
        header.append(f"doing: {doing(outcome, result.progress)}")
        header += [f"step: {step_line(step)}" for step in result.recent_steps]
    if outcome.error:
        # The body is the agent's partial answer, so its process's output is quoted here.
        header.append(f"error: {outcome.error}: {outcome.cause}{_quote_output(outcome.output)}")
        header += _advice(outcome.advice)
    elif outcome.cause:
        header.append(f"reason: {outcome.cause}")
    if page.next_offset:
        header.append(f"next: {to_read_on(conversation, page)}")
    if outcome.receipt:
        header.append(f"saw: {receipts.describe(outcome.receipt)}")
    if outcome.access != "read":  # Otherwise these are the changes of a draft, which the turn only read.
        header += listing("changed", outcome.changed_files)
    header += _changes_lines(result, reader)
    header += listing("refused", list(dict.fromkeys(outcome.refusals)))
    if outcome.usage_beneath.reported():
        header.append(f"usage: {describe_usage(outcome)}")
    header += [f"note: {note}" for note in outcome.notes]
    if _was_cut_off(outcome) and covers(outcome.access, "edit"):
        see = to_see_diff(result.conversation.draft or conversation, reader)
        header.append(f"note: This header may lack the turn's last changes. {see} shows them.")
    return header


def _changes_lines(result: TurnResult, reader: Reader) -> list[str]:
    """How large the changes are, and what can be done with them."""
    outcome = result.outcome
    conversation = result.conversation
    if outcome.status == "running" or reader == "sub-agent":
        return []
    size = _size_of(outcome)
    see = to_see_diff(conversation.id, reader)
    if conversation.draft and not conversation.owns_draft:
        return [f"draft: that of {conversation.draft}, {size}"] if outcome.changed_files else []
    if result.awaits_apply:
        state = f"{size}, not applied" if outcome.changed_files else "not applied"
        return [f"draft: {state}", f"next: {see} shows it, and {to_apply(conversation.id, reader)} applies it"]
    if outcome.is_draft:
        return [] if outcome.error else ["draft: nothing to apply"]
    if outcome.changed_files:
        return [f"diff: {size}; {see} shows it, and {to_apply(conversation.id, reader, undo=True)} takes it back"]
    return []


def _size_of(outcome: Outcome) -> str:
    files = len(outcome.changed_files)
    if _was_cut_off(outcome):  # Lines are counted only when a turn ends.
        return counted(files, "file")
    return describe_size(files, added=outcome.lines_added, removed=outcome.lines_removed)


def _was_cut_off(outcome: Outcome) -> bool:
    """Its server was killed, so the outcome is as it was last saved."""
    return outcome.cause == CUT_BY_RESTART.cause


def describe_size(files: int, *, added: int, removed: int) -> str:
    return f"{counted(files, 'file')}, +{added} -{removed}"


def _advice(advice: str) -> list[str]:
    """A line for the user to paste into their config stands by itself."""
    parts = filter(None, CONFIG_LINE.split(advice))
    return [part if CONFIG_LINE.fullmatch(f"\n{part}") else f"next: {part}" for part in parts]


def _quote_output(output: str) -> str:
    return f" Its output ends: {output}" if output else ""


def listing(label: str, items: list[str]) -> list[str]:
    return [f"{label}: {some_of(items, MAX_ITEMS_LISTED)}"] if items else []
