"""MCP over HTTP: a bearer token becomes a caller, and Host and Origin are checked."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from socket import socket

import anyio
from anyio.abc import TaskGroup
from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import Message, Receive, Scope, Send

from locum.server.core.caller import Caller
from locum.server.core.service import Service
from locum.server.transport.asgi import serving
from locum.server.transport.handlers import CALLER_KEY, mcp_server

MAX_BODY_BYTES = 64 * 2**20
MIN_SESSION_IDLE_SECONDS = 1800
SESSION_HEADER = "mcp-session-id"
LOOPBACK_HOSTS = ["127.0.0.1", "localhost", "[::1]"]
NOT_FOUND = JSONResponse({"error": "Not found. The endpoint is /mcp."}, 404)
UNAUTHORIZED = JSONResponse(
    {"error": "invalid_token", "error_description": "Send the header `Authorization: Bearer TOKEN`."},
    status_code=401,
    headers={"WWW-Authenticate": "Bearer"},
)

Identify = Callable[[str], Caller | None]


class Endpoint:
    """The ASGI application. `identify` gives the caller that a token stands for."""

    def __init__(self, identify: Identify, sessions: StreamableHTTPSessionManager, tasks: TaskGroup) -> None:
        self._identify = identify
        self._sessions = sessions
        self._tasks = tasks

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"].rstrip("/") != "/mcp":
            return await NOT_FOUND(scope, receive, send)
        headers = Headers(scope=scope)
        scheme, _, token = headers.get("authorization", "").partition(" ")
        caller = self._identify(token) if scheme.lower() == "bearer" else None
        if not caller:
            return await UNAUTHORIZED(scope, receive, send)

        # The SDK lets only the `user` that opened an MCP session use it.
        user = AuthenticatedUser(AccessToken(token="", client_id=caller.identity.id, scopes=[]))
        scope = {**scope, CALLER_KEY: caller, "user": user}
        if caller.is_sub_agent and SESSION_HEADER not in headers:
            send = self._watching_for_session(send, caller, scope)
        await self._sessions.handle_request(scope, receive, send)

    def _watching_for_session(self, send: Send, caller: Caller, scope: Scope) -> Send:
        async def watch(message: Message) -> None:
            if session := Headers(raw=message.get("headers", [])).get(SESSION_HEADER):
                self._tasks.start_soon(self._close_when_gone, caller, session, scope)
            await send(message)

        return watch

    async def _close_when_gone(self, caller: Caller, session: str, scope: Scope) -> None:
        """Sub-agents are ended without a goodbye, so the request that frees their MCP session is made for them."""

        async def no_body() -> Message:
            return {"type": "http.request", "body": b""}

        async def discard(_: Message) -> None:
            return

        await caller.identity.gone.wait()
        headers = [*scope["headers"], (SESSION_HEADER.encode(), session.encode())]
        await self._sessions.handle_request({**scope, "method": "DELETE", "headers": headers}, no_body, discard)


@asynccontextmanager
async def serving_http(
    service: Service, listener: socket, identify: Identify, *, hosts: Sequence[str] = (), for_user: Caller | None = None
) -> AsyncIterator[None]:
    """Serve MCP on `listener` for the length of the block. `hosts` are the names it answers to besides loopback."""
    allowed_hosts = [f"{host}{port}" for host in (*LOOPBACK_HOSTS, *hosts) for port in ("", ":*")]
    allowed_origins = [f"{scheme}://{host}" for scheme in ("http", "https") for host in allowed_hosts]
    settings = service.settings
    sessions = StreamableHTTPSessionManager(
        mcp_server(service, for_user),
        security_settings=TransportSecuritySettings(allowed_hosts=allowed_hosts, allowed_origins=allowed_origins),
        session_idle_timeout=max(MIN_SESSION_IDLE_SECONDS, settings.turn_timeout + settings.idle_timeout),
        max_request_body_size=MAX_BODY_BYTES,
    )
    async with sessions.run(), anyio.create_task_group() as tasks:
        async with serving(Endpoint(identify, sessions, tasks), listener):
            yield
        tasks.cancel_scope.cancel()
