"""The tools with which a sub-agent reads its folder. Each docstring is what its model reads."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import anyio
from anyio import to_thread
from pydantic import Field

from locum.bridge.errors import LocumError
from locum.server.folder import programs
from locum.server.folder.content import reading
from locum.server.folder.programs import starting_programs
from locum.server.folder.review import changes, history
from locum.server.folder.search.ripgrep import search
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
    """Read a text file, or `lines` lines of it from `line`; or see an image."""

    def read() -> tuple[str, reading.Shown]:
        path = context.folder.resolve(args.path)
        shown = reading.read(path, args.path, first=args.line or 1, count=args.lines)
        if shown.data is not None:
            context.workspace.note_read(path, shown.data)
        return context.folder.name_of(path), shown

    with _time_limit("Ask for an earlier `line`, or use search_files."):
        name, shown = await to_thread.run_sync(read)
    context.observations.read(name)
    return Reply([], shown.text, image=shown.image)


class SearchFiles(Arguments):
    """The arguments of search_files."""

    glob: TextArgument = Field("", max_length=1_000)
    pattern: TextArgument | None = Field(None, max_length=10_000)
    context: int = Field(0, ge=0, le=100)


@tool(SearchFiles, access="read", read_only=True)
async def search_files(context: FolderContext, args: SearchFiles) -> Reply:
    """List files matching glob (default all), or with pattern, a regex, their matching lines."""
    with _time_limit("Narrow `glob`, or simplify `pattern`."), starting_programs():
        text = await search(context.folder, context.env, glob=args.glob, pattern=args.pattern, context=args.context)
    context.observations.searched()
    return Reply([], text)


class ShowChanges(Arguments):
    """The arguments of show_changes."""

    base: TextArgument = Field("", max_length=1_000)
    path: str = ""
    line: Count = 1


@tool(ShowChanges, access="read", read_only=True, needs_repository=True)
async def show_changes(context: FolderContext, args: ShowChanges) -> Reply:
    """Git diff of uncommitted work. base: a branch (all work since the merge base), staged, A..B, A...B or COMMIT^!."""
    folder = context.folder
    first = args.line or 1
    with _time_limit("Name a `path`, or choose a nearer `base`."), starting_programs():
        draft_patch = await context.workspace.draft_patch() if folder.is_draft and not args.base else None
        if draft_patch is None:
            show = partial(changes.show, folder, context.env, base=args.base)
        else:
            show = partial(changes.show_draft, folder, draft_patch)
        page = await to_thread.run_sync(partial(show, path=args.path, first=first))
    context.observations.saw_changes(args.base, page.parts, within=page.within)
    return Reply([], page.text)


class ShowHistory(Arguments):
    """The arguments of show_history."""

    path: str = ""
    line: Count = 0
    lines: Count = 0


@tool(ShowHistory, access="read", read_only=True, needs_repository=True)
async def show_history(context: FolderContext, args: ShowHistory) -> Reply:
    """Git log of the folder or path. With line, the commits behind those lines."""
    show = partial(history.show, context.folder, context.env, path=args.path, line=args.line, count=args.lines)
    with _time_limit("Narrow `path`, or ask for fewer `lines`."), starting_programs():
        text = await to_thread.run_sync(show)
    context.observations.read_history()
    return Reply([], text)


TOOLS = [read_file, search_files, show_changes, show_history]


@contextmanager
def _time_limit(advice: str) -> Iterator[None]:
    with anyio.move_on_after(programs.MAX_SECONDS) as scope:
        yield
    if scope.cancelled_caught:
        raise LocumError("timeout", f"That took over {programs.MAX_SECONDS} s and was stopped.", advice)
