"""The six folder tools: what a model is told of each, and the access that it needs."""

from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import anyio
from anyio import to_thread
from pydantic import AfterValidator, Field

from locum.bridge.access import Access, covers
from locum.bridge.errors import LocumError
from locum.server.folder import changes, commands, files, programs, search
from locum.server.folder.paths import Folder
from locum.server.tools.arguments import Arguments

COMMAND_SECONDS = 120


@dataclass(frozen=True)
class FolderContext:
    """What the tools of one conversation work with."""

    folder: Folder
    env: Mapping[str, str]
    """The user's environment, without Locum's secrets."""
    max_seconds: float
    """The longest `timeout` that run_command grants."""
    changed: Callable[[Path], None]
    """Called on the event loop with the absolute path of each file written."""


@dataclass(frozen=True)
class FolderTool:
    name: str
    access: Access
    description: str
    arguments: type[Arguments]
    run: Callable[[FolderContext, Any], Awaitable[str]]


def _plain(text: str) -> str:
    if b"\0" in text.encode():
        raise ValueError("text cannot hold a NUL character")
    return text


Plain = Annotated[str, AfterValidator(_plain)]
# Models send 0 for "from the start" and for "no limit".
Count = Annotated[int, Field(ge=0, le=10**12)]


class ReadFile(Arguments):
    path: str
    line: Count = 1
    lines: Count = 0


class SearchFiles(Arguments):
    glob: Plain = Field("", max_length=1_000)
    pattern: Plain | None = Field(None, max_length=10_000)


class ShowChanges(Arguments):
    base: Plain = Field("HEAD", max_length=1_000)
    line: Count = 1


class WriteFile(Arguments):
    path: str
    content: Plain


class EditFile(Arguments):
    path: str
    old: Plain
    new: Plain


class RunCommand(Arguments):
    command: Plain
    timeout: float = Field(0, ge=0)


@contextmanager
def _starting_programs() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise LocumError(
            "bad_input",
            f"Cannot start a program: {error.strerror}. Check that the folder still exists, and keep arguments short.",
        ) from error


async def _in_time(work: Awaitable[str], advice: str) -> str:
    with anyio.move_on_after(programs.MAX_SECONDS), _starting_programs():
        return await work
    raise LocumError("timeout", f"That took over {programs.MAX_SECONDS} s and was stopped. {advice}")


async def read_file(bench: FolderContext, given: ReadFile) -> str:
    return await to_thread.run_sync(files.read, bench.folder, given.path, given.line or 1, given.lines)


async def search_files(bench: FolderContext, given: SearchFiles) -> str:
    work = search.search(bench.folder, bench.env, given.glob, given.pattern)
    return await _in_time(work, "Narrow `glob`, or simplify `pattern`.")


async def show_changes(bench: FolderContext, given: ShowChanges) -> str:
    work = changes.show(bench.folder, bench.env, given.base, given.line or 1)
    return await _in_time(work, "Choose a nearer `base`, or read the files.")


async def write_file(bench: FolderContext, given: WriteFile) -> str:
    return await to_thread.run_sync(files.write, bench.folder, given.path, given.content, bench.changed)


async def edit_file(bench: FolderContext, given: EditFile) -> str:
    return await to_thread.run_sync(files.edit, bench.folder, given.path, given.old, given.new, bench.changed)


async def run_command(bench: FolderContext, given: RunCommand) -> str:
    seconds = given.timeout or COMMAND_SECONDS
    with _starting_programs():
        return await commands.run(given.command, bench.env, bench.folder.path, seconds, bench.max_seconds)


TOOLS = (
    FolderTool("read_file", "read", "Read a text file, or `lines` lines of it from `line`.", ReadFile, read_file),
    FolderTool(
        "search_files",
        "read",
        "List files matching glob (default all). With pattern, a regex, list matching lines.",
        SearchFiles,
        search_files,
    ),
    FolderTool(
        "show_changes",
        "read",
        "Git diff of the working tree, with new files, against base (default HEAD).",
        ShowChanges,
        show_changes,
    ),
    FolderTool("write_file", "edit", "Create or replace a text file, and any missing folders.", WriteFile, write_file),
    FolderTool("edit_file", "edit", "Replace `old`, which must occur exactly once, with `new`.", EditFile, edit_file),
    FolderTool(
        "run_command",
        "shell",
        f"Run a bash command in the folder. timeout is in seconds (default {COMMAND_SECONDS}). "
        "Background processes end with it.",
        RunCommand,
        run_command,
    ),
)


def tools_for(folder: Folder | None, access: Access) -> list[FolderTool]:
    if folder is None:
        return []
    granted = (tool for tool in TOOLS if covers(access, tool.access))
    return [tool for tool in granted if tool.run is not show_changes or folder.is_repository]
