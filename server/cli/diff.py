"""`locum diff`."""

import anyio

from locum.server.cli.conversations import ConversationId, stored_conversations
from locum.server.cli.output import AsJson, err, out_json, out_verbatim
from locum.server.tools.history import NO_CHANGES


def diff(conversation: ConversationId, as_json: AsJson = False) -> None:
    """Print a patch of what a draft holds that is not applied, or else of the last turn that changed the folder.

    Example: locum diff last | less
    """
    conversation_id, patch = anyio.run(_diff, conversation)
    if as_json:
        out_json({"conversation": conversation_id, "diff": patch})
    elif patch:
        out_verbatim(patch)
    else:
        err(NO_CHANGES)


async def _diff(name: str) -> tuple[str, str]:
    with stored_conversations() as stored:
        conversation = await stored.changes.find(stored.caller, name)
        patch = await stored.changes.diff(stored.caller_for(conversation), conversation)
    return conversation.id, patch.decode()
