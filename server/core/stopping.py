"""Waiting for and stopping a turn through the store alone, whichever server runs it."""

import anyio

from locum.bridge.errors import LocumError
from locum.server.store.database import Store
from locum.server.store.records import StoredTurn

POLL_SECONDS = 0.1
MAX_STOP_SECONDS = 20


async def wait_for_end(store: Store, conversation_id: str, seconds: float) -> StoredTurn:
    """The conversation's last turn, once it has ended or `seconds` have passed."""
    turn = await store.last_turn(conversation_id)
    with anyio.move_on_after(seconds):
        while turn.outcome.status == "running":
            await anyio.sleep(POLL_SECONDS)
            turn = await store.turn(turn.number)
    return turn


async def stop_through_store(store: Store, conversation_id: str) -> StoredTurn:
    """Ask the server that runs the conversation's turn to stop it, and wait until it has."""
    turn = await store.last_turn(conversation_id)
    if turn.outcome.status != "running":
        return turn
    await store.request_stop(turn.number)
    turn = await wait_for_end(store, conversation_id, MAX_STOP_SECONDS)
    if turn.outcome.status == "running":
        cause = f"The Locum server that runs this turn has not stopped it within {MAX_STOP_SECONDS} s."
        raise LocumError("timeout", cause, "That server may be suspended. The turn stops as soon as it goes on.")
    return turn
