"""Forgetting sessions: the agents' own records of them, and the private directories that nothing needs any more."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import anyio
from anyio import to_thread

from locum.bridge.acp.connection import Connection
from locum.bridge.acp.jsonrpc import RpcError
from locum.bridge.agents.configured import ConfiguredAgent
from locum.bridge.agents.launch import plan, private_dirs, without
from locum.bridge.agents.records import AgentRecords
from locum.bridge.agents.registry import AgentRegistry
from locum.bridge.errors import LocumError, ungrouped
from locum.bridge.progress import Progress
from locum.bridge.system import files, locks
from locum.bridge.system.cache import DIGEST_LENGTH

log = logging.getLogger(__name__)

START_SECONDS = 30


@dataclass(frozen=True)
class StoredSession:
    """A conversation's session, as the store has it."""

    agent: str
    id: str
    cwd: Path


async def forget_sessions(
    registry: AgentRegistry, state_dir: Path, *, forgotten: Sequence[StoredSession], kept: Sequence[StoredSession]
) -> list[str]:
    """Delete what agents keep of the `forgotten` sessions. `kept` must be all the others that the store has.

    Returns a sentence for each agent whose records may remain.
    """
    root = private_dirs(state_dir)
    notes = []
    for name in dict.fromkeys(session.agent for session in forgotten):
        sessions = [session for session in forgotten if session.agent == name]
        try:
            configured = registry.named(name)
            if any(style.records for style in configured.styles):
                env = without(registry.env, configured.config.unset) | configured.config.env
                await to_thread.run_sync(_delete_records, configured, env, root, sessions, kept)
            else:
                await _ask_to_delete(registry, configured, state_dir, sessions)
        except LocumError as error:
            notes.append(f"{name}'s own record may remain. {error.cause}")
        except OSError as error:
            notes.append(f"{name}'s own record may remain: {error}.")
    await to_thread.run_sync(_remove_directories, root, forgotten, kept)
    return notes


def _private_dir_of(session: StoredSession, root: Path) -> Path | None:
    """None for a session that ran in the shared folder, which does not tell its private directory."""
    if root not in session.cwd.parents:
        return None
    return root / session.cwd.relative_to(root).parts[0]


def _all_private_dirs(root: Path) -> list[Path]:
    return [path for path in root.glob("*-" + "?" * DIGEST_LENGTH) if path.is_dir() and not path.is_symlink()]


def _owner(directory: Path) -> str:
    return directory.name.rpartition("-")[0]


def _delete_records(
    configured: ConfiguredAgent,
    env: dict[str, str],
    root: Path,
    sessions: list[StoredSession],
    kept: Sequence[StoredSession],
) -> None:
    # Some agents number their sessions in each private directory, so one id may stand for several.
    kept_ids = {session.id for session in kept if session.agent == configured.name}
    in_folder = {session.id for session in sessions if not _private_dir_of(session, root)} - kept_ids
    # The last of these need not exist: it stands for the records in the user's own home.
    directories = [path for path in _all_private_dirs(root) if _owner(path) == configured.name]
    ids_by_directory = {directory: set(in_folder) for directory in [*directories, root / configured.name]}
    for session in sessions:
        if directory := _private_dir_of(session, root):
            ids_by_directory.setdefault(directory, set()).add(session.id)

    for directory, ids in ids_by_directory.items():
        for style in configured.styles:
            if ids and style.records:
                records = AgentRecords(style.records, env, directory)
                records.delete(ids)
                records.wipe_leftovers()


async def _ask_to_delete(
    registry: AgentRegistry, configured: ConfiguredAgent, state_dir: Path, sessions: list[StoredSession]
) -> None:
    """Start the agent, which is given no prompt, and call `session/delete`."""
    launch = plan(await registry.resolve(configured, Progress()), None, "none", state_dir)
    launch.write_files()
    connection = Connection(launch, START_SECONDS)
    with ungrouped():
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(connection.run, launch.private_cwd, registry.cache)
            await connection.ready()
            if not connection.initialize_result.can_delete:
                raise LocumError("not_allowed", "It offers no way to delete a session.")
            refused = 0
            for session in sessions:
                try:
                    await connection.call("session/delete", {"sessionId": session.id})
                except RpcError as error:
                    log.debug(
                        "%s did not delete a session: %s", configured.name, connection.errors.message_of(error.error)
                    )
                    refused += 1
            connection.end()
    if refused:
        raise LocumError("not_allowed", f"It refused to delete {refused} of {len(sessions)} sessions.")


def _remove_directories(root: Path, forgotten: Sequence[StoredSession], kept: Sequence[StoredSession]) -> None:
    for session in forgotten:
        if session.cwd.parent.name == "sessions" and session.cwd.parents[1].parent == root:
            files.remove(session.cwd)
    # A kept session is matched by the directory's name alone, as `state_dir` may be spelt another way today.
    needed_names = {part for session in kept for part in session.cwd.parts}
    agents_in_folder = {session.agent for session in kept if not _private_dir_of(session, root)}
    for directory in _all_private_dirs(root):
        if directory.name not in needed_names and _owner(directory) not in agents_in_folder:
            locks.remove_if_unused(directory)
