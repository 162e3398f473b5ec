"""Making agents forget sessions: by deleting the records that a style names, or else by asking over ACP."""

import logging
from collections.abc import Sequence
from pathlib import Path

import anyio
from anyio import to_thread

from locum.bridge.acp.connection import Connection
from locum.bridge.acp.jsonrpc import RpcError
from locum.bridge.agents.cleanup import Cleanup
from locum.bridge.agents.launch import Launch, plan, private_dirs
from locum.bridge.agents.registry import AgentRegistry
from locum.bridge.agents.session_record import SessionRecord
from locum.bridge.errors import LocumError, ungrouped
from locum.bridge.progress import Progress
from locum.bridge.system.cache import Cache

log = logging.getLogger(__name__)

START_SECONDS = 30


async def forget_sessions(
    registry: AgentRegistry, state_dir: Path, *, forgotten: Sequence[SessionRecord], kept: Sequence[SessionRecord]
) -> list[str]:
    """Delete what agents keep of the `forgotten` sessions. `kept` must be all the others that the store has.

    Returns a sentence for each agent whose records may remain.
    """
    cleanup = Cleanup(private_dirs(state_dir), kept)
    notes = []
    for name in dict.fromkeys(session.agent for session in forgotten):
        sessions = [session for session in forgotten if session.agent == name]
        try:
            configured = registry.named(name)
            if any(style.records for style in configured.styles):
                env = configured.environment(registry.env)
                await to_thread.run_sync(cleanup.delete_records, configured, env, sessions)
            else:
                launch = plan(await registry.resolve(configured, Progress()), None, "none", state_dir)
                await _ask_to_delete(launch, registry.cache, sessions)
        except LocumError as error:
            notes.append(f"{name}'s own record may remain. {error.cause}")
        except OSError as error:
            notes.append(f"{name}'s own record may remain: {error}.")
    await to_thread.run_sync(cleanup.remove_directories, forgotten)
    return notes


async def _ask_to_delete(launch: Launch, cache: Cache, sessions: list[SessionRecord]) -> None:
    """Start the agent, which is given no prompt, and call `session/delete`."""
    launch.write_files()
    connection = Connection(launch, START_SECONDS)
    with ungrouped():
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(connection.run, launch.private_cwd, cache)
            await connection.ready()
            if not connection.initialize_result.can_delete:
                raise LocumError("not_allowed", "It offers no way to delete a session.")
            refused = [session for session in sessions if not await _delete(connection, session)]
            connection.end()
    if refused:
        raise LocumError("not_allowed", f"It refused to delete {len(refused)} of {len(sessions)} sessions.")


async def _delete(connection: Connection, session: SessionRecord) -> bool:
    """Whether the agent has deleted the session."""
    try:
        await connection.call("session/delete", {"sessionId": session.id})
    except RpcError as error:
        log.debug("%s did not delete a session: %s", session.agent, connection.errors.message_of(error.error))
        return False
    return True
