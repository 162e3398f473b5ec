"""The MCP client for one run of a server. It gives plain data, and every failure as a `ServerFailure`."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any

from mcp import Client, MCPError
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from mcp_types import Implementation
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from locum.bridge.agents.config import McpServerConfig
from locum.bridge.errors import describe_faults, ungrouped
from locum.bridge.redaction import Secrets
from locum.bridge.system.jsondata import objects
from locum.server import __version__
from locum.server.relay.failures import ServerFailure, SessionExpired
from locum.server.relay.http import HttpTransport
from locum.server.relay.stdio import StdioTransport

MAX_PAGES = 1_000
MAX_ERROR_CHARACTERS = 500

# With no handler, Python would print the library's warnings, which may quote a server's secrets.
for _library in ("mcp", "client"):
    logging.getLogger(_library).addHandler(logging.NullHandler())


class RelayClient:
    """Speaks to one server, inside `connect`."""

    def __init__(self, config: McpServerConfig, secrets: Secrets, *, env: Mapping[str, str], cwd: Path) -> None:
        self._transport = HttpTransport(config) if config.url else StdioTransport(config, secrets, env=env, cwd=cwd)
        self._secrets = secrets
        self._client: Client | None = None
        self._last_page: list[dict[str, Any]] = []

    @property
    def is_broken(self) -> bool:
        return self._transport.is_broken

    @property
    def output(self) -> str:
        """The end of the server's standard error. Once it has served a call, that may be about any conversation."""
        return self._transport.output

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[None]:
        with self._explaining_failure():
            async with AsyncExitStack() as stack:
                # The handshake is tried first, since some older servers exit on any other first message.
                try:
                    self._client = await self._enter(stack, mode="legacy")
                except ConnectionClosedError:
                    raise
                except MCPError:
                    self._client = await self._enter(stack, mode="auto")
                yield

    async def list_tools(self) -> list[dict[str, Any]]:
        """The tools of every page, as the server sent them."""
        assert self._client
        tools = []
        cursor = None
        for _ in range(MAX_PAGES):
            with self._explaining_failure():
                page = await self._client.list_tools(cursor=cursor)
            tools += self._last_page
            if not page.next_cursor:
                return tools
            if page.next_cursor == cursor:
                break
            cursor = page.next_cursor
        raise ServerFailure("sent a list of tools that has no end.")

    async def call_tool(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        """If this is cancelled, the server is told."""
        assert self._client
        with self._explaining_failure():
            result = await self._client.call_tool(name, arguments)
        return result.model_dump(by_alias=True, exclude_none=True)

    async def _enter(self, stack: AsyncExitStack, mode: str) -> Client:
        client = Client(
            self._transport.open(),
            mode=mode,
            client_info=Implementation(name="locum", version=__version__),
            validate_tool_results=False,
            middleware=[self._take_raw_tools],
        )
        with ungrouped():
            return await stack.enter_async_context(client)

    async def _take_raw_tools(self, message: Any, send: Callable[[Any], Awaitable[dict[str, Any]]]) -> dict[str, Any]:
        """The library would refuse a whole list for one bad schema, so it sees only the tools that it needs to."""
        result = await send(message)
        if message.method != "tools/list":
            return result
        self._last_page = objects(result.get("tools"))
        assert self._client
        # Without a handshake, some arguments go in headers too, and the library finds those in the schemas.
        is_modern = self._client.protocol_version in MODERN_PROTOCOL_VERSIONS
        needed = [tool for tool in self._last_page if is_modern and "x-mcp-header" in str(tool)]
        return result | {"tools": needed}

    @contextmanager
    def _explaining_failure(self) -> Iterator[None]:
        try:
            with ungrouped():
                yield
        except ServerFailure:
            raise
        except SessionNotFoundError as error:
            raise SessionExpired("has ended Locum's session.") from error
        except Exception as error:
            raise ServerFailure(self._secrets.scrub(self._describe(error))[:MAX_ERROR_CHARACTERS]) from error

    def _describe(self, error: Exception) -> str:
        failure_reason = self._transport.failure_reason
        if isinstance(error, ConnectionClosedError):
            return failure_reason or f"could not be reached, or broke off: {str(error.__cause__ or '') or error}."
        if isinstance(error, MCPError):
            return f"{failure_reason or 'refused the request.'} The error: {error.message}"
        if isinstance(error, ValidationError):
            return f"sent what is not valid MCP: {describe_faults(error)}."
        return f"failed: {error!r}."
