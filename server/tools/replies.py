"""From outcomes to results: header lines, a blank line, then the answer exactly as it was given."""

import json
import time
from dataclasses import dataclass, field
from typing import Any

from locum.bridge.errors import LocumError
from locum.bridge.progress import Progress
from locum.server.store.records import Conversation, Outcome
from locum.server.tools.paging import Page

MAX_LISTED = 30


@dataclass(frozen=True)
class Reply:
    header: list[str]
    body: str = ""
    facts: dict[str, Any] = field(default_factory=dict)
    """What programs read, as `_meta.locum`."""

    @property
    def failed(self) -> bool:
        return "error" in self.facts

    @property
    def head(self) -> str:
        # An agent's words must not add a line to the header, or end it.
        return "\n".join(" ".join(line.split()) for line in self.header)

    @property
    def text(self) -> str:
        return f"{self.head}\n\n{self.body}" if self.header else self.body


def next_call(tool: str, /, **arguments: Any) -> str:
    return f"{tool}({', '.join(f'{name}={json.dumps(value)}' for name, value in arguments.items() if value)})"


def headline(facts: dict[str, Any], *, confirmed: bool = True) -> str:
    shown = {key: facts[key] for key in ("status", "agent", "model", "conversation") if key in facts}
    if "model" in shown:
        shown["model"] = f"{shown['model'] or 'default'}{'' if confirmed else ' (unconfirmed)'}"
    return " | ".join(f"{key}: {value}" for key, value in shown.items())


def _error_lines(kind: str, text: str) -> list[str]:
    """Where a failure quotes another program, the next step is on a line of its own."""
    cause, _, advice = text.rpartition("\n")
    return [f"error: {kind}: {cause}", f"next: {advice}"] if cause else [f"error: {kind}: {advice}"]


def of_failure(failure: LocumError, conversation: str | None = None) -> Reply:
    facts = {"status": "failed", "error": failure.kind} | ({"conversation": conversation} if conversation else {})
    return Reply([headline(facts), *_error_lines(failure.kind, str(failure))], facts=facts)


def of_turn(conversation: Conversation, outcome: Outcome, page: Page, progress: Progress | None = None) -> Reply:
    facts: dict[str, Any] = {
        "status": outcome.status,
        "conversation": conversation.id,
        "agent": conversation.agent,
        "model": outcome.model or "default",
        "changed_files": outcome.changed_files,
    }
    optional = {"usage": outcome.usage, "next_offset": page.next_offset, "error": outcome.error}
    facts |= {key: value for key, value in optional.items() if value}
    header = [headline(facts, confirmed=outcome.confirmed)]
    if outcome.status == "running":
        header += [
            f"next: {next_call('get_answer', conversation=conversation.id)}",
            f"doing: {doing(outcome, progress)}",
        ]
    if outcome.cause:
        header += _error_lines(outcome.error, outcome.cause) if outcome.error else [f"reason: {outcome.cause}"]
    if page.next_offset:
        call = next_call("get_answer", conversation=conversation.id, offset=page.next_offset)
        header.append(f"next: {call} for the rest of these {page.total} bytes")
    for label, items in (("changed", outcome.changed_files), ("refused", list(dict.fromkeys(outcome.refusals)))):
        more = f", and {len(items) - MAX_LISTED} more" if len(items) > MAX_LISTED else ""
        header += [f"{label}: {', '.join(items[:MAX_LISTED])}{more}"] if items else []
    return Reply(header + [f"note: {note}" for note in outcome.notes], page.text, facts)


def doing(outcome: Outcome, progress: Progress | None) -> str:
    elapsed = f"running for {time.time() - outcome.started:.0f} s"
    if not progress:
        return f"{elapsed}, in another Locum server"
    # A rate limit may show nowhere but on standard error.
    words = progress.last_words() if progress.silence > 10 else ""
    return f"{progress.doing}; {elapsed}, silent for {progress.silence:.0f} s.{words}"
