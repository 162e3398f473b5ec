"""One run of a server, from its start to its end."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import anyio
from anyio import to_thread

from locum.bridge.agents.config import McpServerConfig
from locum.bridge.system.imports import import_in_thread
from locum.server.relay.failures import ServerFailure
from locum.server.relay.secrets import secrets_of

if TYPE_CHECKING:
    from locum.server.relay.client import RelayClient

log = logging.getLogger(__name__)

CHECK_SECONDS = 3
MAX_JSON_DEPTH = 100


class ServerConnection:
    """A server that any number of turns use at once. `run` lasts as long as it does, and is no turn's task."""

    def __init__(self, name: str, config: McpServerConfig, start_timeout: float) -> None:
        self.secrets = secrets_of(config)
        self.tools: list[dict[str, Any]] = []
        self._name = name
        self._config = config
        self._start_timeout = start_timeout
        self._client: RelayClient | None = None
        self._failure = ""
        self._started_or_failed = anyio.Event()
        self._scope = anyio.CancelScope()
        self._calls = 0
        self._is_retired = False
        self._needs_check = False

    @property
    def is_usable(self) -> bool:
        if self._is_retired:
            return False
        if self._client is None or not self._started_or_failed.is_set():
            return True  # It is still starting.
        return not self._client.is_broken

    async def run(self, env: Mapping[str, str], cwd: Path) -> None:
        log.debug("starting the MCP server %s", self._name)
        try:
            # The MCP library is slow to import, and most users relay nothing.
            await import_in_thread("locum.server.relay.client")
            from locum.server.relay.client import RelayClient

            self._client = RelayClient(self._config, self.secrets, env=env, cwd=cwd)
            await self._serve(self._client)
        except ServerFailure as failure:
            self._failure = str(failure)
        finally:
            self._is_retired = True
            self._started_or_failed.set()
            output = self._client.output if self._client else ""
            log.debug("the MCP server %s has ended. %s Its output: %s", self._name, self._failure, output)

    async def ready(self) -> None:
        await self._started_or_failed.wait()
        if self._failure:
            output = self._client.output if self._client else ""
            raise ServerFailure(f"{self._failure} Its output ends: {output}" if output else self._failure)

    async def check(self) -> None:
        """After a call that got no result, retire the server unless it answers something else."""
        if not (self._needs_check and self._client and self.is_usable):
            return
        try:
            with anyio.fail_after(CHECK_SECONDS):
                await self._client.list_tools()
            self._needs_check = False
        except (ServerFailure, TimeoutError):
            self.retire()

    async def call(self, tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
        assert self._client
        self._calls += 1
        try:
            return await self._client.call_tool(tool, arguments)
        except (ServerFailure, anyio.get_cancelled_exc_class()):
            self._needs_check = True
            raise
        finally:
            self._calls -= 1
            if not self.is_usable:
                self.retire()

    def retire(self) -> None:
        """Take no more calls, and end once those that other turns have made are answered."""
        self._is_retired = True
        if not self._calls:
            self._scope.cancel()

    def _sanitized(self, value: Any, depth: int = 0) -> Any:
        """A copy of some JSON, with no secret, nothing that is not Unicode, and no endless nesting."""
        match value:
            case str():
                return self.secrets.mask(value).encode(errors="replace").decode()
            case list() | dict() if depth == MAX_JSON_DEPTH:
                return None
            case list():
                return [self._sanitized(item, depth + 1) for item in value]
            case dict():
                return {self._sanitized(key): self._sanitized(item, depth + 1) for key, item in value.items()}
        return value

    async def _serve(self, client: "RelayClient") -> None:
        self._scope.deadline = anyio.current_time() + self._start_timeout
        with self._scope:
            async with client.connect():
                self.tools = await to_thread.run_sync(self._sanitized, await client.list_tools())
                self._scope.deadline = float("inf")
                self._started_or_failed.set()
                await anyio.sleep_forever()
        if not self._started_or_failed.is_set():
            raise ServerFailure(f"did not start within {self._start_timeout:g} s (`start_timeout`).")
