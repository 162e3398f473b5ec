"""A server that is reached over streamable HTTP."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

import httpx2
from mcp.client._transport import TransportStreams
from mcp.client.streamable_http import streamable_http_client

from locum.bridge.agents.config import McpServerConfig
from locum.server.relay.failures import MAX_MESSAGE_BYTES, TOO_LARGE

CONNECT_SECONDS = 15
LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")


class HttpTransport:
    """The HTTP client for one server. A request that fails does not break it."""

    is_broken = False
    output = ""

    def __init__(self, config: McpServerConfig) -> None:
        assert config.url
        self.failure_reason = ""
        """What was wrong with the last response, which the MCP library does not tell."""
        self._url = config.url
        self._headers = config.headers

    @asynccontextmanager
    async def open(self) -> AsyncIterator[TransportStreams]:
        client = httpx2.AsyncClient(
            headers=self._headers | {"Accept-Encoding": "identity"},  # Compressed bytes would slip under the limit.
            timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
            trust_env=urlsplit(self._url).hostname not in LOOPBACK_HOSTS,  # No proxy gets a local server's headers.
            event_hooks={"request": [self._clear_failure], "response": [self._inspect]},
        )
        transport = streamable_http_client(
            self._url, http_client=client, max_sse_event_size=MAX_MESSAGE_BYTES, keep_open_on_network_error=True
        )
        async with client, transport as streams:
            yield streams

    async def _clear_failure(self, request: httpx2.Request) -> None:
        if request.method == "POST":
            self.failure_reason = ""

    async def _inspect(self, response: httpx2.Response) -> None:
        if response.request.method != "POST":
            return
        if response.status_code in (401, 403):
            self.failure_reason = f"answered with HTTP {response.status_code}, so check its `headers`."
        elif response.is_error:
            self.failure_reason = f"answered with HTTP {response.status_code}."
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = _BoundedBody(response.stream, self)


class _BoundedBody(httpx2.AsyncByteStream):
    """The body of a response, which breaks off at the limit."""

    def __init__(self, body: httpx2.AsyncByteStream, transport: HttpTransport) -> None:
        self._body = body
        self._transport = transport

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._body:
            size += len(chunk)
            if size > MAX_MESSAGE_BYTES:
                self._transport.failure_reason = TOO_LARGE
                raise httpx2.ReadError(TOO_LARGE)
            yield chunk

    async def aclose(self) -> None:
        await self._body.aclose()
