"""`locum apply`."""

from typing import Annotated

import anyio
import typer

from locum.server.cli.conversations import ConversationId, stored_conversations
from locum.server.cli.output import AsJson, out, out_json
from locum.server.tools.changes import render_applied
from locum.server.tools.replies import Reply


def apply(
    conversation: ConversationId,
    markers: Annotated[
        bool, typer.Option("--markers", help="On a clash, write conflict markers in place of refusing.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Merge a conversation's draft into the folder, all or nothing. After an undo, put back what it took away.

    Example: locum apply last
    """
    reply = anyio.run(_apply, conversation, markers)
    show(reply, as_json)
    raise typer.Exit(1 if reply.meta.get("conflicts") else 0)


async def _apply(name: str, markers: bool) -> Reply:
    with stored_conversations() as stored:
        conversation = await stored.changes.find_to_apply(stored.caller, name)
        result = await stored.changes.apply(stored.caller_for(conversation), conversation, markers=markers)
    return render_applied(conversation, result, "commands")


def show(reply: Reply, as_json: bool) -> None:
    if as_json:
        out_json(reply.meta | {"header": reply.head})
    else:
        out(reply.head)
