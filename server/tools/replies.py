"""From results to text: header lines, a blank line, then the answer exactly as it was given."""

import json
import time
from dataclasses import asdict, dataclass, field
from typing import Any

from locum.bridge.acp.messages import ImageBlock
from locum.bridge.errors import LocumError
from locum.bridge.progress import Progress
from locum.server.core.requests import TurnResult
from locum.server.store.records import Outcome
from locum.server.tools import receipts
from locum.server.tools.paging import Page, to_page

MAX_ITEMS_LISTED = 30
SILENCE_WORTH_EXPLAINING = 10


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


def spell_call(tool: str, /, **arguments: Any) -> str:
    """A tool call as a model would write it. Arguments with no value are left out."""
    spelled = (f"{name}={json.dumps(value)}" for name, value in arguments.items() if value)
    return f"{tool}({', '.join(spelled)})"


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


def render_turn(result: TurnResult) -> Reply:
    page = to_page(result.answer)
    meta = _turn_meta(result, page)
    return Reply(_turn_header(result, page, meta), page.text, meta)


def render_header(result: TurnResult) -> Reply:
    """For whoever shows the answer by itself, and whole."""
    meta = _turn_meta(result, Page())
    return Reply(_turn_header(result, Page(), meta), meta=meta)


def doing(outcome: Outcome, progress: Progress | None) -> str:
    elapsed = f"running for {time.time() - outcome.started:.0f} s"
    if not progress:
        return f"{elapsed}, in another Locum server"
    text = f"{progress.doing}; {elapsed}, silent for {progress.silence:.0f} s."
    # A rate limit may show nowhere but on standard error.
    return text + _quote_output(progress.stderr_tail) if progress.silence > SILENCE_WORTH_EXPLAINING else text


def _turn_meta(result: TurnResult, page: Page) -> dict[str, Any]:
    outcome = result.outcome
    always = {
        "status": outcome.status,
        "conversation": result.conversation.id,
        "agent": result.conversation.agent,
        "model": outcome.model or "default",
        "changed_files": outcome.changed_files,
    }
    optional = {
        "usage": outcome.usage.reported(),
        "receipt": outcome.receipt and asdict(outcome.receipt),
        "next_offset": page.next_offset,
        "error": outcome.error,
    }
    return always | {key: value for key, value in optional.items() if value}


def _turn_header(result: TurnResult, page: Page, meta: dict[str, Any]) -> list[str]:
    outcome = result.outcome
    conversation = result.conversation.id
    header = [headline(meta, confirmed=outcome.confirmed)]
    if outcome.status == "running":
        header.append(f"next: {spell_call('get_answer', conversation=conversation)}")
        header.append(f"doing: {doing(outcome, result.progress)}")
    if outcome.error:
        # The body is the agent's partial answer, so its process's output is quoted here.
        header.append(f"error: {outcome.error}: {outcome.cause}{_quote_output(outcome.output)}")
        header += _advice(outcome.advice)
    elif outcome.cause:
        header.append(f"reason: {outcome.cause}")
    if page.next_offset:
        call = spell_call("get_answer", conversation=conversation, offset=page.next_offset)
        header.append(f"next: {call} for the rest of these {page.total} bytes")
    if outcome.receipt:
        header.append(f"saw: {receipts.describe(outcome.receipt)}")
    header += _listing("changed", outcome.changed_files)
    header += _listing("refused", list(dict.fromkeys(outcome.refusals)))
    header += [f"note: {note}" for note in outcome.notes]
    return header


def _advice(advice: str) -> list[str]:
    return [f"next: {advice}"] if advice else []


def _quote_output(output: str) -> str:
    return f" Its output ends: {output}" if output else ""


def _listing(label: str, items: list[str]) -> list[str]:
    if not items:
        return []
    line = f"{label}: {', '.join(items[:MAX_ITEMS_LISTED])}"
    left_out = len(items) - MAX_ITEMS_LISTED
    return [f"{line}, and {left_out} more" if left_out > 0 else line]
