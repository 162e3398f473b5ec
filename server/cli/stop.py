"""`locum stop`."""

import anyio

from locum.server.cli.conversations import ConversationId, stored_conversations
from locum.server.cli.output import AsJson, out, out_json
from locum.server.core.stopping import stop_through_store


def stop(conversation: ConversationId, as_json: AsJson = False) -> None:
    """Stop a conversation's running turn, whichever server runs it. What it had said is kept.

    Example: locum stop last
    """
    anyio.run(_stop, conversation, as_json)


async def _stop(name: str, as_json: bool) -> None:
    with stored_conversations() as stored:
        conversation = await stored.find(name)
        was_running = (await stored.store.last_turn(conversation.id)).outcome.status == "running"
        turn = await stop_through_store(stored.store, conversation.id)
    if as_json:
        out_json({"conversation": conversation.id, "status": turn.outcome.status})
    elif was_running and turn.outcome.status == "stopped":
        out(f"Stopped {conversation.id}. To go on: locum ask -c {conversation.id} WORDS")
    else:
        out(f"{conversation.id} has no turn running. Its last one is {turn.outcome.status}.")
