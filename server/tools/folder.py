"""The tools with which a sub-agent works in its folder. Each docstring is what its model reads."""

from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from typing import Annotated

import anyio
from anyio import to_thread
from pydantic import AfterValidator, Field

from locum.bridge.errors import LocumError
from locum.server.folder import changes, commands, files, programs, search
from locum.server.folder.context import FolderContext
from locum.server.tools.arguments import Arguments
from locum.server.tools.replies import Reply
from locum.server.tools.tool import tool

DEFAULT_COMMAND_SECONDS = 120


def _refuse_nul(text: str) -> str:
    if b"\0" in text.encode():
        raise ValueError("text cannot hold a NUL character")
    return text


TextArgument = Annotated[str, AfterValidator(_refuse_nul)]
# Models send 0 for "from the start" and for "no limit".
Count = Annotated[int, Field(ge=0, le=10**12)]


class ReadFile(Arguments):
    """The arguments of read_file."""

    path: str
    line: Count = 1
    lines: Count = 0


@tool(ReadFile, access="read", read_only=True)
async def read_file(context: FolderContext, args: ReadFile) -> Reply:
    """Read a text file, or `lines` lines of it from `line`."""
    return Reply([], await to_thread.run_sync(files.read, context.folder, args.path, args.line or 1, args.lines))


class SearchFiles(Arguments):
    """The arguments of search_files."""

    glob: TextArgument = Field("", max_length=1_000)
    pattern: TextArgument | None = Field(None, max_length=10_000)


@tool(SearchFiles, access="read", read_only=True)
async def search_files(context: FolderContext, args: SearchFiles) -> Reply:
    """List files matching glob (default all). With pattern, a regex, list matching lines."""
    work = search.search(context.folder, context.env, args.glob, args.pattern)
    return await _in_time(work, "Narrow `glob`, or simplify `pattern`.")


class ShowChanges(Arguments):
    """The arguments of show_changes."""

    base: TextArgument = Field("HEAD", max_length=1_000)
    line: Count = 1


@tool(ShowChanges, access="read", read_only=True, needs_repository=True)
async def show_changes(context: FolderContext, args: ShowChanges) -> Reply:
    """Git diff of the working tree, with new files, against base (default HEAD)."""
    work = changes.show(context.folder, context.env, args.base, args.line or 1)
    return await _in_time(work, "Choose a nearer `base`, or read the files.")


class WriteFile(Arguments):
    """The arguments of write_file."""

    path: str
    content: TextArgument


@tool(WriteFile, access="edit", destructive=True)
async def write_file(context: FolderContext, args: WriteFile) -> Reply:
    """Create or replace a text file, and any missing folders."""
    return Reply([], await to_thread.run_sync(files.write, context.folder, args.path, args.content, context.on_change))


class EditFile(Arguments):
    """The arguments of edit_file."""

    path: str
    old: TextArgument
    new: TextArgument


@tool(EditFile, access="edit", destructive=True)
async def edit_file(context: FolderContext, args: EditFile) -> Reply:
    """Replace `old`, which must occur exactly once, with `new`."""
    return Reply(
        [], await to_thread.run_sync(files.edit, context.folder, args.path, args.old, args.new, context.on_change)
    )


class RunCommand(Arguments):
    """The arguments of run_command."""

    command: TextArgument
    timeout: float = Field(0, ge=0)


@tool(RunCommand, access="shell", destructive=True, open_world=True)
async def run_command(context: FolderContext, args: RunCommand) -> Reply:
    """Run a bash command in the folder. timeout is in seconds (default 120). Background processes end with it."""
    seconds = args.timeout or DEFAULT_COMMAND_SECONDS
    with _starting_programs():
        return Reply(
            [], await commands.run(args.command, context.env, context.folder.path, seconds, context.max_seconds)
        )


TOOLS = [read_file, search_files, show_changes, write_file, edit_file, run_command]


@contextmanager
def _starting_programs() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        advice = "Check that the folder still exists, and keep arguments short."
        raise LocumError("bad_input", f"Cannot start a program: {error.strerror}.", advice) from error


async def _in_time(work: Awaitable[str], advice: str) -> Reply:
    with anyio.move_on_after(programs.MAX_SECONDS), _starting_programs():
        return Reply([], await work)
    raise LocumError("timeout", f"That took over {programs.MAX_SECONDS} s and was stopped.", advice)
