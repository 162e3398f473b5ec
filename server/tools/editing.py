"""The tools with which a sub-agent changes files. Each docstring is what its model reads."""

from collections.abc import Callable
from functools import partial

from anyio import to_thread

from locum.server.changes.edits import editing, moving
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
    """Create a text file and any missing folders, or replace one that you have read."""
    return await _change(context, partial(editing.write, context.workspace, args.path, args.content))


class EditFile(Arguments):
    """The arguments of edit_file."""

    path: str
    old: TextArgument
    new: TextArgument
    all: bool = False


@tool(EditFile, access="edit", destructive=True)
async def edit_file(context: FolderContext, args: EditFile) -> Reply:
    """Replace `old` with `new`. It must occur exactly once, unless `all` is set."""
    edit = partial(editing.edit, context.workspace, args.path, old=args.old, new=args.new, every=args.all)
    return await _change(context, edit)


class MoveFile(Arguments):
    """The arguments of move_file."""

    path: str
    to: str


@tool(MoveFile, access="edit", destructive=True)
async def move_file(context: FolderContext, args: MoveFile) -> Reply:
    """Move or rename a file or folder. `to` is its whole new path."""
    return await _change(context, partial(moving.move, context.workspace, args.path, args.to))


class DeleteFile(Arguments):
    """The arguments of delete_file."""

    path: str


@tool(DeleteFile, access="edit", destructive=True)
async def delete_file(context: FolderContext, args: DeleteFile) -> Reply:
    """Delete a file, or a folder with all in it."""
    return await _change(context, partial(moving.delete, context.workspace, args.path))


TOOLS = [write_file, edit_file, move_file, delete_file]


async def _change(context: FolderContext, work: Callable[[], str]) -> Reply:
    text = await to_thread.run_sync(work)
    context.observations.edited()
    return Reply([], text)
