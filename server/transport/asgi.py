"""An ASGI application, served on a socket for the length of a block."""

import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import anyio
import uvicorn
from starlette.types import ASGIApp

# Agents reuse idle connections, and count one that closes under them as a failed request.
KEEP_ALIVE_SECONDS = 3600
SHUTDOWN_SECONDS = 1


class _EmbeddedServer(uvicorn.Server):
    """Leaves signals alone, uses no CPU while idle, and hangs up on open requests when it ends."""

    def __init__(self, app: ASGIApp) -> None:
        config = uvicorn.Config(
            app,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
        )
        super().__init__(config)
        self.stop_requested = anyio.Event()

    async def serve_until_stopped(self, listener: socket.socket) -> None:
        with anyio.CancelScope(shield=True):
            await self.serve([listener])

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield

    async def main_loop(self) -> None:
        await self.stop_requested.wait()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        for server in self.servers:
            server.close()
        for connection in list(self.server_state.connections):
            connection.transport.abort()
        with anyio.move_on_after(SHUTDOWN_SECONDS):
            while self.server_state.tasks:
                await anyio.sleep(0.005)


@asynccontextmanager
async def serving(app: ASGIApp, listener: socket.socket) -> AsyncIterator[None]:
    server = _EmbeddedServer(app)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(server.serve_until_stopped, listener)
        try:
            yield
        finally:
            server.stop_requested.set()
