"""Listening sockets, and an ASGI application served on them for the length of a block."""

import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import TYPE_CHECKING

import anyio

from locum.bridge.errors import LocumError

if TYPE_CHECKING:
    from starlette.types import ASGIApp


def listen(host: str = "127.0.0.1", port: int = 0) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise LocumError(
            "busy", f"Cannot listen on {host}:{port}: {error}. Choose another --host or --port."
        ) from error
    # Without this, each call waits 40 ms for a delayed acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@asynccontextmanager
async def serving(app: "ASGIApp", listeners: list[socket.socket]) -> AsyncIterator[None]:
    import uvicorn

    done = anyio.Event()

    class Server(uvicorn.Server):
        """Leaves signals alone, uses no CPU while idle, and hangs up on open requests when it ends."""

        @contextmanager
        def capture_signals(self) -> Iterator[None]:
            yield

        async def main_loop(self) -> None:
            await done.wait()

        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            for server in self.servers:
                server.close()
            for connection in list(self.server_state.connections):
                connection.transport.abort()
            with anyio.move_on_after(1):
                while self.server_state.tasks:
                    await anyio.sleep(0.005)

    # Agents reuse idle connections, and count one that closes under them as a failed request.
    config = uvicorn.Config(
        app, lifespan="off", ws="none", log_config=None, access_log=False, proxy_headers=False, timeout_keep_alive=3600
    )

    async def serve() -> None:
        with anyio.CancelScope(shield=True):
            await Server(config).serve(listeners)

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(serve)
        try:
            yield
        finally:
            done.set()
