"""The HTTP endpoint: it turns a bearer token into a caller, and checks Host and Origin."""

import hmac
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

import anyio
from anyio.abc import TaskGroup
from mcp.server import Server
from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import Message, Receive, Scope, Send

from locum.server.core.caller import Caller
from locum.server.core.service import Service
from locum.server.transport.handlers import CALLER

MAX_BODY_BYTES = 64 * 2**20
SESSION_HEADER = "mcp-session-id"
LOOPBACK = ["127.0.0.1", "localhost", "[::1]"]


class Endpoint:
    def __init__(
        self, live: Service, sessions: StreamableHTTPSessionManager, tasks: TaskGroup, owners: dict[str, Caller]
    ) -> None:
        self._live = live
        self._sessions = sessions
        self._tasks = tasks
        self._owners = owners

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        if scope["path"].rstrip("/") != "/mcp":
            return await JSONResponse({"error": "Not found. The endpoint is /mcp."}, 404)(scope, receive, send)
        caller = self._identify(headers.get("authorization", ""))
        if not caller:
            error = {"error": "invalid_token", "error_description": "Send the header `Authorization: Bearer TOKEN`."}
            return await JSONResponse(error, 401, {"WWW-Authenticate": "Bearer"})(scope, receive, send)
        # The SDK lets only the `user` that opened an MCP session use it.
        scope = {
            **scope,
            CALLER: caller,
            "user": AuthenticatedUser(AccessToken(token="", client_id=caller.id, scopes=[])),
        }

        async def send_watching(message: Message) -> None:
            if session := Headers(raw=message.get("headers", [])).get(SESSION_HEADER):
                self._tasks.start_soon(self._close_after, caller, session, scope)
            await send(message)

        may_open = caller.depth and SESSION_HEADER not in headers
        await self._sessions.handle_request(scope, receive, send_watching if may_open else send)

    def _identify(self, authorization: str) -> Caller | None:
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() != "bearer":
            return None
        for known, caller in self._owners.items():
            if hmac.compare_digest(token.encode(), known.encode()):
                return caller
        return self._live.seats.caller_with(token)

    async def _close_after(self, caller: Caller, session: str, scope: Scope) -> None:
        """Sub-agents are ended without a goodbye, so the request that frees their MCP session is made for them."""

        async def no_body() -> Message:
            return {"type": "http.request", "body": b""}

        async def discard(_: Message) -> None:
            return

        await caller.gone.wait()
        headers = [*scope["headers"], (SESSION_HEADER.encode(), session.encode())]
        await self._sessions.handle_request({**scope, "method": "DELETE", "headers": headers}, no_body, discard)


@asynccontextmanager
async def open_endpoint(
    live: Service, server: Server[Any], owners: dict[str, Caller], hosts: Sequence[str] = ()
) -> AsyncIterator[Endpoint]:
    """`owners` are the callers that are not sub-agents, by token."""
    allowed = [f"{host}{port}" for host in (*LOOPBACK, *hosts) for port in ("", ":*")]
    origins = [f"{scheme}://{host}" for scheme in ("http", "https") for host in allowed]
    sessions = StreamableHTTPSessionManager(
        server,
        security_settings=TransportSecuritySettings(allowed_hosts=allowed, allowed_origins=origins),
        session_idle_timeout=max(1800, live.settings.turn_timeout + live.settings.idle_timeout),
        max_request_body_size=MAX_BODY_BYTES,
    )
    async with sessions.run(), anyio.create_task_group() as tasks:
        yield Endpoint(live, sessions, tasks, owners)
        tasks.cancel_scope.cancel()
