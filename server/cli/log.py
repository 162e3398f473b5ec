"""`locum log`."""

import time
from collections.abc import Collection, Iterator
from typing import Annotated, Any

import anyio
import typer

from locum.bridge.errors import LocumError
from locum.server.cli.conversations import ID_HELP, StoredConversations, stored_conversations
from locum.server.cli.output import AsJson, err, out, out_json, out_table
from locum.server.core.requests import TurnResult
from locum.server.core.stopping import POLL_SECONDS
from locum.server.store.database import ALL, Store
from locum.server.store.records import ByteRange, Conversation, ConversationTree, Exchange
from locum.server.tools.history import UNAPPLIED_MARK
from locum.server.tools.replies import render_header
from locum.server.tools.transcript import one_line, step_line, transcript

PROMPT_COLUMN_CHARACTERS = 40


def log(
    conversation: Annotated[str | None, typer.Argument(metavar="ID", help=ID_HELP)] = None,
    last: Annotated[int, typer.Option("--last", "-n", min=0, help="How many to list; 0 for all.")] = 20,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Print ID's steps until its turn ends.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show who asked whom, or one conversation's transcript.

    Example: locum log last --follow
    """
    if follow and (as_json or not conversation):
        raise LocumError("bad_input", "--follow needs an ID, and prints no JSON.", "Try `locum log last --follow`.")
    anyio.run(_log, conversation, last or ALL, follow, as_json)


async def _log(name: str | None, limit: int, follow: bool, as_json: bool) -> None:
    with stored_conversations() as stored:
        if not name:
            await _overview(stored, limit, as_json)
        elif follow:
            await _follow(stored, await stored.find(name))
        else:
            await _transcript(stored.store, await stored.find(name), as_json)


def to_document(tree: ConversationTree) -> dict[str, Any]:
    conversation = tree.conversation
    return {
        "id": conversation.id,
        "agent": conversation.agent,
        "parent": conversation.parent,
        "folder": conversation.folder,
        "access": conversation.access,
        "draft": conversation.draft,
        "created": conversation.created,
        "prompt": tree.prompt_start,
        "model": tree.outcomes[-1].model,
        "status": tree.outcomes[-1].status,
        "turns": len(tree.outcomes),
        "seconds": tree.seconds,
        "tokens": tree.tokens,
        "tokens_beneath": tree.tokens_beneath,
        "children": [to_document(child) for child in tree.children],
    }


def _show_trees(trees: list[ConversationTree], unapplied: Collection[str]) -> None:
    rows = (row for tree in trees for row in _rows(tree, unapplied))
    headings = ["agent", "id", "model", "prompt", "started", "time", "tokens", "status"]
    out_table(headings, rows, kept_whole={"agent", "id", "time", "tokens"})


async def _overview(stored: StoredConversations, limit: int, as_json: bool) -> None:
    trees = await stored.store.trees(await stored.store.started_by(None, limit))
    unapplied = await stored.changes.unapplied_among(trees)
    if as_json:
        out_json([to_document(tree) | {"unapplied_draft": tree.conversation.id in unapplied} for tree in trees])
    elif trees:
        _show_trees(trees, unapplied)
    else:
        err("No conversations yet.")


def _rows(
    tree: ConversationTree, unapplied: Collection[str], branch: str = "", indent: str = ""
) -> Iterator[list[object]]:
    conversation = tree.conversation
    last = tree.outcomes[-1]
    started = time.strftime("%m-%d %H:%M", time.localtime(conversation.created))
    seconds = f"{tree.seconds:.1f} s"
    yield [
        branch + conversation.agent,
        conversation.id,
        last.model or "",
        one_line(tree.prompt_start, PROMPT_COLUMN_CHARACTERS),
        started,
        seconds,
        tree.tokens + tree.tokens_beneath,
        last.status + (UNAPPLIED_MARK if conversation.id in unapplied else ""),
    ]
    for child in tree.children:
        if child is tree.children[-1]:
            yield from _rows(child, unapplied, indent + "└─ ", indent + "   ")
        else:
            yield from _rows(child, unapplied, indent + "├─ ", indent + "│  ")


async def _transcript(store: Store, conversation: Conversation, as_json: bool) -> None:
    tree = await store.tree(conversation)
    exchanges = await store.exchanges(conversation.id)
    if as_json:
        out_json(to_document(tree) | {"turns": [_turn_document(each) for each in exchanges]})
        return
    folder = conversation.folder or "no folder"
    if conversation.draft:
        folder = f"a draft of {folder}"
    out(f"{conversation.id}: {conversation.agent}, with {conversation.access} access to {folder}\n")
    out(transcript(exchanges).rstrip("\n"))
    for child in tree.children:
        out(f"\nIt asked {child.conversation.agent}: locum log {child.conversation.id}")


def _turn_document(exchange: Exchange) -> dict[str, Any]:
    return {
        "prompt": exchange.prompt,
        "steps": [vars(step) for step in exchange.steps],
        "calls": [f"{step.text} -> {step.result}" for step in exchange.steps if step.kind == "call"],
        "answer": exchange.answer,
        **exchange.outcome.to_document(),
    }


async def _follow(stored: StoredConversations, conversation: Conversation) -> None:
    """Print each step of the last turn once, as it ends, and then the turn's header and answer."""
    store = stored.store
    turn = await store.last_turn(conversation.id)
    printed: set[int] = set()
    first_unprinted = 0
    while True:
        has_ended = turn.outcome.status != "running"
        for step in await store.steps(turn.number, start=first_unprinted):
            if step.position not in printed and (has_ended or not step.is_running):
                out(f"* {step_line(step)}")
                printed.add(step.position)
        while first_unprinted in printed:
            printed.remove(first_unprinted)
            first_unprinted += 1
        if has_ended:
            break
        await anyio.sleep(POLL_SECONDS)
        turn = await store.turn(turn.number)
    answer = await store.answer(turn.number, ByteRange())
    result = TurnResult(conversation, turn.outcome, awaits_apply=await stored.changes.is_unapplied(conversation))
    out(f"{render_header(result).head}\n\n{answer.data.decode()}")
