"""The tools with which a sub-agent changes files. Each docstring is what its model reads."""

from anyio import to_thread

from locum.server.changes import editing
from locum.server.tools.arguments import Arguments, TextArgument
from locum.server.tools.context import FolderContext
from locum.server.tools.replies import Reply
from locum.server.tools.tool import tool


class WriteFile(Arguments):
    """The arguments of write_file."""

    path: str
    content: TextArgument


@tool(WriteFile, access="edit", destructive=True)
async def write_file(context: FolderContext, args: WriteFile) -> Reply:
    """Create or replace a text file, and any missing folders."""
    return Reply(
        [],
        await to_thread.run_sync(editing.write, context.folder, args.path, args.content, context.workspace.note_change),
    )


class EditFile(Arguments):
    """The arguments of edit_file."""

    path: str
    old: TextArgument
    new: TextArgument


@tool(EditFile, access="edit", destructive=True)
async def edit_file(context: FolderContext, args: EditFile) -> Reply:
    """Replace `old`, which must occur exactly once, with `new`."""
    return Reply(
        [],
        await to_thread.run_sync(
            editing.edit, context.folder, args.path, args.old, args.new, context.workspace.note_change
        ),
    )


TOOLS = [write_file, edit_file]
