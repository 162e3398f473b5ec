"""`locum undo`."""

import anyio

from locum.server.cli.apply import show
from locum.server.cli.conversations import ConversationId, stored_conversations
from locum.server.cli.output import AsJson
from locum.server.tools.changes import render_applied
from locum.server.tools.replies import Reply


def undo(conversation: ConversationId, as_json: AsJson = False) -> None:
    """Take back a conversation's last change to the folder. Your own edits stay, and `locum apply` puts it back.

    Example: locum undo last
    """
    show(anyio.run(_undo, conversation), as_json)


async def _undo(name: str) -> Reply:
    with stored_conversations() as stored:
        conversation = await stored.changes.find(stored.caller, name)
        result = await stored.changes.undo(stored.caller_for(conversation), conversation)
    return render_applied(conversation, result, "commands")
