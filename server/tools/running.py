"""The tool with which a sub-agent runs commands. Its docstring is what the model reads."""

import os
import re

import anyio
from pydantic import Field

from locum.bridge.errors import LocumError
from locum.bridge.wording import some_of
from locum.server.folder.programs import starting_programs
from locum.server.sandbox.commands import CommandResult
from locum.server.tools.arguments import Arguments, TextArgument
from locum.server.tools.context import FolderContext
from locum.server.tools.replies import Reply
from locum.server.tools.tool import tool

DEFAULT_COMMAND_SECONDS = 120
# Linux takes no single argument over 128 KiB.
MAX_COMMAND_BYTES = 130_000
MAX_MASKED_NAMED = 5
MAX_NAME_CHARACTERS = 60
REFUSED = r"(?i)permission denied|EACCES|operation not permitted"
# A pattern in a failed command or in any output, and what it means in the sandbox. `git stash` fails without a word.
HINTS = {
    r"Read-only file system|\bgit stash\b": "The sandbox keeps .git, and what lies outside the folder, read-only.",
    r"Device or resource busy": "In the sandbox, .git, masked files and the folders above them cannot be moved.",
    r"name resolution|not resolve host|Network is unreachable|EAI_AGAIN|ENOTCACHED|network was disabled|offline mode": (
        "The sandbox has no network, unless the user sets `[sandbox] network`."
    ),
}


class RunCommand(Arguments):
    """The arguments of run_command."""

    command: TextArgument
    timeout: float = Field(0, ge=0)


@tool(RunCommand, access="shell", destructive=True, open_world=True)
async def run_command(context: FolderContext, args: RunCommand) -> Reply:
    """Run a bash command in the folder. timeout is in seconds (default 120). Background processes end with it."""
    if len(args.command.encode()) > MAX_COMMAND_BYTES:
        advice = "Write the script to a file, and run that."
        raise LocumError("bad_input", f"The command is over {MAX_COMMAND_BYTES:,} bytes.", advice)
    seconds = min(args.timeout or DEFAULT_COMMAND_SECONDS, context.max_seconds)
    result = await _run_recorded(context, args.command, seconds)
    if result.status is None:
        raise LocumError(
            "timeout",
            cause=f"The command timed out after {seconds:g} s and was stopped.",
            advice=f"Run less at once, or give a `timeout` of up to {context.max_seconds:g}.",
            output=result.output,
        )
    lines = [f"Exit status {result.status}.", result.output]
    if context.shell.confines(context.folder):
        lines += [f"({hint})" for hint in _hints(args.command, result)]
    return Reply([], "\n".join(filter(None, lines)), summary=f"exit {result.status}")


async def _run_recorded(context: FolderContext, command: str, seconds: float) -> CommandResult:
    async with context.workspace.tracking_command():
        try:
            with starting_programs():
                result = await context.shell.run(
                    command, context.folder, conversation=context.conversation, seconds=seconds
                )
        except anyio.get_cancelled_exc_class():
            context.observations.ran_command(command, None)
            raise
        context.observations.ran_command(command, result.status)
    for name in result.new_repositories:
        note = f"A command made {name!r}. Check its config and hooks before you run git there."
        context.workspace.notes.append(note)
    return result


def _hints(command: str, result: CommandResult) -> list[str]:
    """What the sandbox may have done to a command. A failure can hide behind status 0, as in `pytest | tail`."""
    has_failed = result.status != 0
    evidence = f"{command}\n{result.output}" if has_failed else result.output
    hints = [hint for sign, hint in HINTS.items() if re.search(sign, evidence)]
    if result.masked and (has_failed or re.search(REFUSED, evidence)):
        # A name that the output mentions is the likeliest cause.
        names = sorted(result.masked, key=lambda name: os.path.basename(name) not in result.output)
        listed = some_of([ascii(name)[:MAX_NAME_CHARACTERS] for name in names], MAX_MASKED_NAMED)
        hints.append(f"Masked by the sandbox, so unreadable: {listed}.")
    return hints


TOOLS = [run_command]
