"""The tools with which a sub-agent reads its folder. Each docstring is what its model reads."""

from collections.abc import Awaitable

import anyio
from anyio import to_thread
from pydantic import Field

from locum.bridge.errors import LocumError
from locum.server.folder import changes, programs, reading, search
from locum.server.folder.programs import starting_programs
from locum.server.tools.arguments import Arguments, Count, TextArgument
from locum.server.tools.context import FolderContext
from locum.server.tools.replies import Reply
from locum.server.tools.tool import tool


class ReadFile(Arguments):
    """The arguments of read_file."""

    path: str
    line: Count = 1
    lines: Count = 0


@tool(ReadFile, access="read", read_only=True)
async def read_file(context: FolderContext, args: ReadFile) -> Reply:
    """Read a text file, or `lines` lines of it from `line`."""
    return Reply([], await to_thread.run_sync(reading.read, context.folder, args.path, args.line or 1, args.lines))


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


TOOLS = [read_file, search_files, show_changes]


async def _in_time(work: Awaitable[str], advice: str) -> Reply:
    with anyio.move_on_after(programs.MAX_SECONDS), starting_programs():
        return Reply([], await work)
    raise LocumError("timeout", f"That took over {programs.MAX_SECONDS} s and was stopped.", advice)
