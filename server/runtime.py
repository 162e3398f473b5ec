"""Starting and stopping the core, together with the endpoint on which its sub-agents call back."""

import logging
import signal
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing, nullcontext
from functools import partial

import anyio

from locum.bridge.agents.registry import AgentRegistry
from locum.bridge.errors import ungrouped
from locum.bridge.system.imports import import_in_thread
from locum.server.core.service import Service
from locum.server.core.sessions import SessionPool, SubAgentEndpoint
from locum.server.relay.relay import Relay
from locum.server.settings import Settings
from locum.server.store.database import Store
from locum.server.tools.registry import TOOLS, tool_names
from locum.server.transport.sockets import listen, url_of

log = logging.getLogger(__name__)

ENDING_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)

SignalHandler = Callable[[signal.Signals], None]


@asynccontextmanager
async def open_service(
    settings: Settings, registry: AgentRegistry, *, prewarm: bool = False, after_signal: SignalHandler | None = None
) -> AsyncIterator[Service]:
    """A running core. However the block is left, every turn is stopped and stored, and every agent is gone.

    With `prewarm`, a spare session is opened after an agent's first use.
    With `after_signal`, SIGTERM, SIGINT and SIGHUP shut the core down, and that function is then called.
    """
    # Signals are caught until the last agent is gone. A second Ctrl-C would otherwise kill its supervisor.
    catching = anyio.open_signal_receiver(*ENDING_SIGNALS) if after_signal else nullcontext()
    with catching as signals, listen() as loopback, closing(Store(settings.state_dir)) as store, ungrouped():
        endpoint = SubAgentEndpoint(f"{url_of(loopback)}/mcp", partial(tool_names, settings))
        async with anyio.create_task_group() as tasks:
            sessions = SessionPool(settings, registry, tasks=tasks, endpoint=endpoint, prewarm=prewarm)
            relay = Relay(settings, registry.env, tasks=tasks, reserved_names=TOOLS)
            service = Service(settings, registry, store=store, sessions=sessions, relay=relay, tasks=tasks)
            tasks.start_soon(_serve_sub_agents, service, loopback, endpoint.needed)
            if signals and after_signal:
                tasks.start_soon(_shut_down_on_signal, service, signals, after_signal)
            try:
                yield service
            finally:
                with anyio.CancelScope(shield=True):
                    await service.shut_down()
                tasks.cancel_scope.cancel()


async def _serve_sub_agents(service: Service, loopback: socket.socket, needed: anyio.Event) -> None:
    # The MCP library takes as long to import as an agent takes to start, so the agent goes first and the two overlap.
    await needed.wait()
    await import_in_thread("locum.server.transport.http")
    from locum.server.transport.http import serving_http

    async with serving_http(service, loopback, service.sessions.caller_with):
        await anyio.sleep_forever()


async def _shut_down_on_signal(
    service: Service, signals: AsyncIterator[signal.Signals], after_signal: SignalHandler
) -> None:
    async for number in signals:
        log.debug("shutting down on %s", number.name)
        await service.shut_down()
        after_signal(number)
