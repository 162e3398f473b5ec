"""`locum log` and `locum forget`."""

import time
from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Annotated, Any

import typer

from locum.bridge.errors import LocumError
from locum.server.cli.output import AsJson, say, say_json, say_table, tell

if TYPE_CHECKING:
    from locum.server.store.database import Store
    from locum.server.store.records import Conversation

Node = dict[str, Any]


def log(
    conversation: Annotated[str | None, typer.Argument(metavar="[ID]", help="Show this one's transcript.")] = None,
    last: Annotated[int, typer.Option("--last", "-n", min=0, help="How many to list; 0 for all.")] = 20,
    as_json: AsJson = False,
) -> None:
    """Show who asked whom, or one conversation's transcript."""
    from locum.server.settings import load_settings
    from locum.server.store.database import Store

    with closing(Store(load_settings().state_dir)) as store:
        if conversation:
            found = _find(store, conversation)
            transcript = tree(store, found) | {"turns": _turns(store, found)}
            return say_json(transcript) if as_json else _show_transcript(transcript)
        trees = [tree(store, each) for each in store.started_by(None, last or -1)]
    if as_json:
        return say_json(trees)
    return show_trees(trees) if trees else tell("No conversations yet.")


def forget(conversation: Annotated[str, typer.Argument(metavar="ID")], as_json: AsJson = False) -> None:
    """Delete a conversation from Locum's store, with those that its agent started."""
    from locum.bridge.system import files
    from locum.server.settings import load_settings
    from locum.server.store.database import Store

    state_dir = load_settings().state_dir
    with closing(Store(state_dir)) as store:
        forgotten = store.forget(_find(store, conversation).id)
    for each in forgotten:
        files.remove(state_dir / "strays" / each)
    return say_json({"forgotten": forgotten}) if as_json else say(f"Forgot {', '.join(forgotten)}.")


def _find(store: "Store", conversation_id: str) -> "Conversation":
    if found := store.find(conversation_id):
        return found
    raise LocumError("unknown_conversation", f"There is no conversation {conversation_id!r}. `locum log` lists them.")


def tree(store: "Store", conversation: "Conversation") -> Node:
    outcomes = [outcome for _, outcome in store.turns(conversation.id)]
    return {key: getattr(conversation, key) for key in ("id", "agent", "parent", "folder", "access", "created")} | {
        "model": outcomes[-1].model,
        "status": outcomes[-1].status,
        "turns": len(outcomes),
        "seconds": round(sum(outcome.seconds for outcome in outcomes), 3),
        "tokens": sum(_tokens(outcome.usage) for outcome in outcomes),
        "children": [tree(store, child) for child in store.started_by(conversation.id)],
    }


def _tokens(usage: dict[str, int]) -> int:
    return usage.get("total_tokens") or usage.get("input_tokens", 0) + usage.get("output_tokens", 0)


def show_trees(trees: list[Node]) -> None:
    def rows(node: Node, branch: str = "", beneath: str = "") -> Iterator[list[object]]:
        when = time.strftime("%m-%d %H:%M", time.localtime(node["created"]))
        facts = [node["model"] or "", when, f"{node['seconds']:.1f} s", node["tokens"], node["status"]]
        yield [branch + node["agent"], node["id"], *facts]
        for child in node["children"]:
            last = child is node["children"][-1]
            yield from rows(child, beneath + ("└─ " if last else "├─ "), beneath + ("   " if last else "│  "))

    say_table(
        ["agent", "id", "model", "started", "time", "tokens", "status"], (row for top in trees for row in rows(top))
    )


def _turns(store: "Store", conversation: "Conversation") -> list[Node]:
    return [
        dict(zip(("prompt", "answer"), store.exchange(number), strict=True)) | vars(outcome)
        for number, outcome in store.turns(conversation.id)
    ]


def _show_transcript(node: Node) -> None:
    say(f"{node['id']}: {node['agent']}, with {node['access']} access to {node['folder'] or 'no folder'}")
    for count, turn in enumerate(node["turns"], 1):
        facts = (
            f"{turn['status']}, {turn['model'] or 'default'}, {turn['seconds']:.1f} s, {_tokens(turn['usage'])} tokens"
        )
        say(f"\n--- turn {count}: {facts}")
        for line in turn["prompt"].splitlines():
            say(f"> {line}")
        for line in filter(None, [*turn["calls"], turn["cause"], *turn["notes"]]):
            say(f"  * {line}")
        say(turn["answer"])
    for child in node["children"]:
        say(f"\nIt asked {child['agent']}: locum log {child['id']}")
