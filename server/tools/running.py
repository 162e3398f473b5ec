"""The tool with which a sub-agent runs commands. Its docstring is what the model reads."""

from pydantic import Field

from locum.server.folder.programs import starting_programs
from locum.server.tools.arguments import Arguments, TextArgument
from locum.server.tools.context import FolderContext
from locum.server.tools.replies import Reply
from locum.server.tools.tool import tool

DEFAULT_COMMAND_SECONDS = 120


class RunCommand(Arguments):
    """The arguments of run_command."""

    command: TextArgument
    timeout: float = Field(0, ge=0)


@tool(RunCommand, access="shell", destructive=True, open_world=True)
async def run_command(context: FolderContext, args: RunCommand) -> Reply:
    """Run a bash command in the folder. timeout is in seconds (default 120). Background processes end with it."""
    seconds = args.timeout or DEFAULT_COMMAND_SECONDS
    async with context.workspace.tracking_command():
        with starting_programs():
            return Reply([], await context.shell.run(args.command, context.folder, seconds, context.max_seconds))


TOOLS = [run_command]
