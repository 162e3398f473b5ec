"""`locum forget`."""

import math
from typing import Annotated

import typer

from locum.bridge.errors import LocumError
from locum.server.api import users_agents
from locum.server.cli.conversations import ID_HELP, stored_conversations
from locum.server.cli.output import AsJson, err, out, out_json
from locum.server.cli.signals import run_until_signal
from locum.server.core import forgetting
from locum.server.core.forgetting import Forgotten

MAX_IDS_NAMED = 10


def forget(
    conversation: Annotated[str | None, typer.Argument(metavar="ID", help=ID_HELP)] = None,
    older_than: Annotated[
        float | None,
        typer.Option(min=0, metavar="DAYS", help="In place of ID: all unused for this long, except unapplied drafts."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Delete a conversation and those beneath it, with their drafts, undo data and the agents' own records.

    \b
    Examples:
      locum forget c1a2b3
      locum forget --older-than 30
    """
    if (conversation is None) == (older_than is None):
        raise LocumError("bad_input", "Give either an ID or --older-than DAYS.", "`locum log` lists the ids.")
    if older_than is not None and not math.isfinite(older_than):
        raise LocumError("bad_input", f"--older-than {older_than} is not a number of days.", "Give one, such as 30.")
    forgotten = run_until_signal(_forget, conversation, older_than)
    if as_json:
        out_json({"forgotten": forgotten.conversations, "notes": forgotten.notes})
        return
    ids = forgotten.conversations
    out(f"Forgot {', '.join(ids)}." if 0 < len(ids) <= MAX_IDS_NAMED else f"Forgot {len(ids)} conversations.")
    for note in forgotten.notes:
        err(f"note: {note}")


async def _forget(name: str | None, days: float | None) -> Forgotten:
    with stored_conversations() as stored:
        registry = users_agents(stored.settings)
        state_dir = stored.settings.state_dir
        if days is not None:
            return await forgetting.forget_older_than(stored.store, registry, state_dir, days)
        conversation = await stored.find(name or "")
        return await forgetting.forget(stored.store, registry, state_dir, [conversation.id])
