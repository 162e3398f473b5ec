"""The parts wired together: for a client on stdio, for clients over HTTP, or for one command."""

import importlib
import os
import secrets
import signal
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import anyio
from anyio import to_thread

from locum.bridge.agents.launch import SUB_AGENT_VARIABLE, Agent
from locum.bridge.agents.registry import AgentRegistry, configured_agents
from locum.bridge.errors import LocumError, ungrouped
from locum.bridge.progress import Progress
from locum.bridge.system import files
from locum.bridge.system.cache import Cache
from locum.server.core.caller import Caller, owner
from locum.server.core.service import Service, open_conversations
from locum.server.settings import Settings, config_path, users_environment
from locum.server.transport.asgi import listen, serving


def users_roster(settings: Settings) -> AgentRegistry:
    cache = Cache(settings.cache_dir)

    async def gate(agent: Agent, reported: str | None, progress: Progress) -> None:
        from locum.server.audit.gate import admit  # The audit is itself a user of this file.

        await admit(agent, reported, progress, cache)

    return AgentRegistry(
        configured_agents(settings.agents, settings.default_agent, config_path().parent),
        users_environment(),
        cache,
        gate,
    )


async def serve_stdio(settings: Settings) -> None:
    from mcp.server.stdio import stdio_server

    from locum.server.transport.handlers import mcp_server
    from locum.server.transport.http import open_endpoint

    # A sub-agent that is not isolated may start the user's own Locum, and so begin again at depth 0.
    caller = Caller([], "none", settings.max_depth) if os.environ.get(SUB_AGENT_VARIABLE) else owner(settings)
    loopback = listen()
    async with _serving_clients(settings, users_roster(settings), loopback) as live:
        server = mcp_server(live, caller)
        async with (
            open_endpoint(live, server, {}) as endpoint,
            serving(endpoint, [loopback]),
            stdio_server() as (reading, writing),
        ):
            await server.run(reading, writing, server.create_initialization_options())
            live.stop_all()


async def serve_http(settings: Settings, host: str, port: int) -> None:
    from locum.server.transport.handlers import mcp_server
    from locum.server.transport.http import open_endpoint

    caller, roster, token = owner(settings), users_roster(settings), bearer_token(settings)
    loopback, public = listen(), listen(host, port)
    name = f"[{host}]" if ":" in host else host
    hosts = [name, *settings.hosts, *([socket.gethostname()] if host in ("0.0.0.0", "::") else [])]
    async with (
        _serving_clients(settings, roster, loopback) as live,
        open_endpoint(live, mcp_server(live, caller), {token: caller}, hosts) as endpoint,
        serving(endpoint, [loopback, public]),
    ):
        where = "the `token` setting" if settings.token else settings.state_dir / "token"
        print(f"Serving http://{name}:{public.getsockname()[1]}/mcp with the bearer token in {where}", file=sys.stderr)
        await anyio.sleep_forever()


@asynccontextmanager
async def for_command(settings: Settings, roster: AgentRegistry) -> AsyncIterator[Service]:
    """Conversations with no client but the code in the block, and the sub-agents that it starts."""
    loopback = listen()

    async def serve_sub_agents(live: Service) -> None:
        # The MCP library takes as long to import as an agent takes to start, so the two overlap.
        await to_thread.run_sync(importlib.import_module, "locum.server.transport.http")
        from locum.server.transport.handlers import mcp_server
        from locum.server.transport.http import open_endpoint

        server = mcp_server(live, Caller([], "none"))
        async with open_endpoint(live, server, {}) as endpoint, serving(endpoint, [loopback]):
            await anyio.sleep_forever()

    with loopback, ungrouped():
        async with open_conversations(settings, roster, loopback, keep_spares=False) as live:
            live.tasks.start_soon(serve_sub_agents, live)
            yield live


@asynccontextmanager
async def _serving_clients(
    settings: Settings, roster: AgentRegistry, loopback: socket.socket
) -> AsyncIterator[Service]:
    async def die_on_signal(live: Service) -> None:
        """Unwinding could hang on a read of standard input, and the keepers end the agents anyway."""
        with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals:
            number = await anext(signals)
        live.abandon_all()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    async with open_conversations(settings, roster, loopback, keep_spares=True) as live:
        live.tasks.start_soon(die_on_signal, live)
        yield live


def bearer_token(settings: Settings) -> str:
    path = settings.state_dir / "token"
    try:
        if not (settings.token or path.exists()):
            draft = path.with_name(f".token-{os.getpid()}")
            files.write_private(draft, secrets.token_urlsafe(32) + "\n")
            with suppress(FileExistsError):  # Of two servers that start at once, the first one's token stands.
                path.hardlink_to(draft)
            draft.unlink()
        token = (settings.token.get_secret_value() if settings.token else path.read_text("utf-8-sig")).strip()
    except (OSError, ValueError) as error:
        raise LocumError("limit", f"Cannot keep a token in {path}: {error}. Fix that, or set `token`.") from error
    if not (token and token.isascii() and token.isprintable()):
        raise LocumError("bad_input", f"The token is empty, or not plain ASCII. Correct `token`, or delete {path}.")
    return token
