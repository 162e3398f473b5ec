"""The tool with which a caller applies a draft or undoes a turn. Its docstring is what the caller's model reads."""

from typing import Any

from locum.server.changes.conversation import Applied
from locum.server.store.records import Conversation
from locum.server.tools.arguments import Arguments, Name
from locum.server.tools.next_calls import Reader, to_apply
from locum.server.tools.replies import Reply, describe_size, headline, listing
from locum.server.tools.tool import ToolCall, tool


class ApplyChanges(Arguments):
    """The arguments of apply_changes."""

    conversation: Name
    undo: bool = False


@tool(ApplyChanges, needs_roots=True, changes_users_folder=True, destructive=True)
async def apply_changes(call: ToolCall, args: ApplyChanges) -> Reply:
    """Merge a draft into the folder, or undo a conversation's last change."""
    changes = call.service.changes
    if args.undo:
        conversation = await changes.find(call.caller, args.conversation)
        result = await changes.undo(call.caller, conversation)
    else:
        conversation = await changes.find_to_apply(call.caller, args.conversation)
        result = await changes.apply(call.caller, conversation)
    return render_applied(conversation, result, "tools")


def render_applied(conversation: Conversation, result: Applied, reader: Reader) -> Reply:
    meta: dict[str, Any] = {
        "status": "done",
        "agent": conversation.agent,
        "conversation": conversation.id,
        "action": result.action,
        "changed_files": result.files,
    }
    if result.conflicts:
        meta["conflicts"] = result.conflicts
    size = describe_size(result.size.files, added=result.size.added, removed=result.size.removed)
    way_back = to_apply(conversation.id, reader, undo=result.action != "undone")
    header = [
        headline(meta),
        f"{result.action}: {size}; {way_back} takes this back",
        *listing("changed", result.files),
        *(f"note: {note}" for note in result.notes),
    ]
    return Reply(header, meta=meta)


TOOLS = [apply_changes]
