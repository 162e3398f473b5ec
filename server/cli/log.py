"""`locum log`."""

import time
from collections.abc import Iterator
from contextlib import closing
from typing import Annotated, Any

import anyio
import typer

from locum.bridge.errors import LocumError
from locum.server.cli.output import AsJson, err, out, out_json, out_table
from locum.server.settings import load_settings
from locum.server.store.database import ALL, Store
from locum.server.store.records import Conversation, ConversationTree, Exchange
from locum.server.tools import receipts


def log(
    conversation: Annotated[str | None, typer.Argument(metavar="[ID]", help="Show this one's transcript.")] = None,
    last: Annotated[int, typer.Option("--last", "-n", min=0, help="How many to list; 0 for all.")] = 20,
    as_json: AsJson = False,
) -> None:
    """Show who asked whom, or one conversation's transcript."""
    with closing(Store(load_settings().state_dir)) as store:
        if conversation:
            anyio.run(_transcript, store, conversation, as_json)
        else:
            anyio.run(_overview, store, last or ALL, as_json)


async def find(store: Store, conversation_id: str) -> Conversation:
    if found := await store.find(conversation_id):
        return found
    raise LocumError(
        "unknown_conversation", f"There is no conversation {conversation_id!r}.", "`locum log` lists them."
    )


def to_document(tree: ConversationTree) -> dict[str, Any]:
    conversation = tree.conversation
    return {
        "id": conversation.id,
        "agent": conversation.agent,
        "parent": conversation.parent,
        "folder": conversation.folder,
        "access": conversation.access,
        "created": conversation.created,
        "model": tree.outcomes[-1].model,
        "status": tree.outcomes[-1].status,
        "turns": len(tree.outcomes),
        "seconds": tree.seconds,
        "tokens": tree.tokens,
        "children": [to_document(child) for child in tree.children],
    }


def show_trees(trees: list[ConversationTree]) -> None:
    rows = (row for tree in trees for row in _rows(tree))
    out_table(["agent", "id", "model", "started", "time", "tokens", "status"], rows)


async def _overview(store: Store, limit: int, as_json: bool) -> None:
    trees = await store.trees(await store.started_by(None, limit))
    if as_json:
        out_json([to_document(tree) for tree in trees])
    elif trees:
        show_trees(trees)
    else:
        err("No conversations yet.")


def _rows(tree: ConversationTree, branch: str = "", indent: str = "") -> Iterator[list[object]]:
    conversation = tree.conversation
    last = tree.outcomes[-1]
    started = time.strftime("%m-%d %H:%M", time.localtime(conversation.created))
    seconds = f"{tree.seconds:.1f} s"
    yield [branch + conversation.agent, conversation.id, last.model or "", started, seconds, tree.tokens, last.status]
    for child in tree.children:
        if child is tree.children[-1]:
            yield from _rows(child, indent + "└─ ", indent + "   ")
        else:
            yield from _rows(child, indent + "├─ ", indent + "│  ")


async def _transcript(store: Store, conversation_id: str, as_json: bool) -> None:
    conversation = await find(store, conversation_id)
    [tree] = await store.trees([conversation])
    exchanges = await store.exchanges(conversation.id)
    if as_json:
        turns = [{"prompt": each.prompt, "answer": each.answer} | each.outcome.to_document() for each in exchanges]
        out_json(to_document(tree) | {"turns": turns})
        return
    folder = conversation.folder or "no folder"
    out(f"{conversation.id}: {conversation.agent}, with {conversation.access} access to {folder}")
    for count, exchange in enumerate(exchanges, 1):
        _show_turn(count, exchange)
    for child in tree.children:
        out(f"\nIt asked {child.conversation.agent}: locum log {child.conversation.id}")


def _show_turn(count: int, exchange: Exchange) -> None:
    outcome = exchange.outcome
    model = outcome.model or "default"
    out(f"\n--- turn {count}: {outcome.status}, {model}, {outcome.seconds:.1f} s, {outcome.usage.tokens} tokens")
    for line in exchange.prompt.splitlines():
        out(f"> {line}")
    ending = str(outcome.to_error() or outcome.cause)
    saw = f"saw: {receipts.describe(outcome.receipt)}" if outcome.receipt else ""
    for line in filter(None, [*outcome.calls, saw, ending, *outcome.notes]):
        out(f"  * {line}")
    out(exchange.answer)
