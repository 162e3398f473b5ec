"""All that the core and the tools know of other MCP servers: what an agent is offered, and calling one of those."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import anyio
from anyio import to_thread
from anyio.abc import TaskGroup

from locum.bridge.agents.config import McpServerConfig
from locum.bridge.progress import Progress
from locum.server.relay.connection import ServerConnection
from locum.server.relay.failures import ServerFailure, SessionExpired
from locum.server.relay.offer import Offer, RelayedTool
from locum.server.relay.results import RelayedResult, read_result
from locum.server.settings import Settings, config_path


class Relay:
    """The MCP servers of one Locum. Each starts on first need, and runs as a task of `tasks` until that ends."""

    def __init__(
        self, settings: Settings, env: Mapping[str, str], *, tasks: TaskGroup, reserved_names: Collection[str]
    ) -> None:
        self._start_timeout = settings.start_timeout
        self._env = env
        self._tasks = tasks
        self._reserved_names = reserved_names
        self._connections: dict[str, ServerConnection] = {}
        """By how the server is reached, so that agents with the same server share it."""

    async def offer(self, servers: Mapping[str, McpServerConfig], progress: Progress) -> Offer:
        """The tools of an agent's servers. One that fails is left out, and is tried again for the next turn."""
        offer = Offer()
        # All start at once, and are then awaited in order.
        connections = {name: self._connection(name, config) for name, config in servers.items() if config.tools != []}
        for name, connection in connections.items():
            progress.report(f"starting the MCP server {name}")
            try:
                await connection.ready()
            except ServerFailure as failure:
                offer.add_failure(name, str(failure))
            else:
                await to_thread.run_sync(offer.add_server, name, servers[name], connection.tools, self._reserved_names)
        return offer

    async def call(self, tool: RelayedTool, arguments: Mapping[str, Any], max_seconds: float) -> RelayedResult:
        """A failure is a result too. A call that may have had an effect is never sent twice."""
        own_arguments = {tool.own_argument_names.get(name, name): value for name, value in arguments.items()}
        seconds = min(tool.config.timeout, max_seconds)
        try:
            try:
                return await self._send(tool, own_arguments, seconds)
            except SessionExpired:
                return await self._send(tool, own_arguments, seconds)
        except ServerFailure as failure:
            return RelayedResult(failure="server_error", cause=f"The MCP server {tool.server} {failure}")
        except TimeoutError:
            cause = f"The MCP server {tool.server} did not answer within {seconds:g} s (its `timeout`)."
            return RelayedResult(failure="timeout", cause=cause)

    async def _send(self, tool: RelayedTool, arguments: dict[str, Any], seconds: float) -> RelayedResult:
        await self._connection(tool.server, tool.config).check()
        connection = self._connection(tool.server, tool.config)
        await connection.ready()
        try:
            with anyio.fail_after(seconds):
                result = await connection.call(tool.own_name, arguments)
        except SessionExpired:
            connection.retire()
            raise
        return await to_thread.run_sync(read_result, result, connection.secrets.mask)

    def _connection(self, name: str, config: McpServerConfig) -> ServerConnection:
        key = config.model_dump_json(include={"command", "env", "url", "headers"})
        connection = self._connections.get(key)
        if connection and connection.is_usable:
            return connection
        if connection:
            connection.retire()
        connection = ServerConnection(name, config, self._start_timeout)
        self._connections[key] = connection
        self._tasks.start_soon(connection.run, self._env, _working_directory())
        return connection


def _working_directory() -> Path:
    """Never the project, whose files could decide what a command such as `npx` or `python -m` runs."""
    beside_config = config_path().parent
    return beside_config if beside_config.is_dir() else Path("/")
