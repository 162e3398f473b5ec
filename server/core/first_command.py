"""Does the slow part of a turn's first command ahead of it, while the agent's model thinks."""

import logging

import anyio

from locum.bridge.errors import LocumError
from locum.server.changes.workspace import Workspace
from locum.server.sandbox.shell import Shell

log = logging.getLogger(__name__)

# The agent has the machine to itself until it has sent the prompt to its model.
SECONDS_BEFORE_PREPARING = 0.2


async def prepare(workspace: Workspace, shell: Shell, one_at_a_time: anyio.Lock) -> None:
    """Cancel this when the turn ends. The command does whatever is left, and reports any fault."""
    await anyio.sleep(SECONDS_BEFORE_PREPARING)
    async with one_at_a_time:
        try:
            await workspace.prepare_for_commands()
            await shell.prepare(workspace.folder)
        except (OSError, LocumError) as error:
            log.debug("Cannot prepare for the first command: %s", error)
