"""`locum serve`."""

import gc
import hmac
import os
import signal
import socket
from pathlib import Path
from typing import Annotated

import anyio
import typer

from locum.bridge.access import Access
from locum.bridge.agents.launch import SUB_AGENT_VARIABLE
from locum.bridge.errors import LocumError
from locum.server.api import users_agents
from locum.server.cli.output import err
from locum.server.core.caller import Caller, top_level_caller
from locum.server.runtime import open_service
from locum.server.settings import Settings, is_unexpanded, load_settings
from locum.server.transport.http import serving_http
from locum.server.transport.sockets import listen, url_of
from locum.server.transport.stdio import serve_stdio
from locum.server.transport.token import bearer_token, token_path

EVERY_ADDRESS = ("0.0.0.0", "::")


def serve(
    http: Annotated[bool, typer.Option("--http", help="Serve streamable HTTP at /mcp, not stdio.")] = False,
    host: Annotated[str, typer.Option(help="The address to listen on, with --http.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port, with --http; 0 picks a free one.")] = 8765,
    root: Annotated[
        list[Path] | None, typer.Option(resolve_path=True, help="A folder that may be shared. Repeatable.")
    ] = None,
    allow: Annotated[Access | None, typer.Option(help="The most access that a caller may ask for.")] = None,
    wait: Annotated[float | None, typer.Option(help="Seconds that a call waits before it returns `running`.")] = None,
) -> None:
    """Run the MCP server.

    Example: locum serve --http --root ~/shop --allow edit
    """
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Until the server listens for it, it ends us with no traceback.
    for each in root or ():
        if not (each.is_dir() or is_unexpanded(each)):
            raise LocumError("bad_input", f"--root {each} is not a folder.", "Name one that exists.")
    settings = load_settings(roots=root or None, allow=allow, wait=wait)
    # The imports are done. What they made stays for good, so collections need never look at it.
    gc.freeze()
    gc.set_threshold(2000)
    if http:
        anyio.run(_over_http, settings, host, port)
    else:
        anyio.run(_over_stdio, settings)


async def _over_stdio(settings: Settings) -> None:
    caller = top_level_caller(settings)
    if os.environ.get(SUB_AGENT_VARIABLE):
        # A sub-agent that is not isolated may start the user's own Locum, and so begin again at depth 0.
        caller = Caller([], "none", depth=settings.max_depth)
    async with open_service(settings, users_agents(settings), prewarm=True, after_signal=_end_by_signal) as service:
        await serve_stdio(service, caller)


async def _over_http(settings: Settings, host: str, port: int) -> None:
    caller = top_level_caller(settings)
    registry = users_agents(settings)
    token = bearer_token(settings)
    name = f"[{host}]" if ":" in host else host
    hosts = [name, *settings.hosts]
    if host in EVERY_ADDRESS:
        hosts.append(socket.gethostname())

    def identify(presented: str) -> Caller | None:
        return caller if hmac.compare_digest(presented.encode(), token.encode()) else None

    with listen(host, port) as listener:
        async with (
            open_service(settings, registry, prewarm=True, after_signal=_end_by_signal) as service,
            serving_http(service, listener, identify, hosts=hosts, for_user=caller),
        ):
            where = "the `token` setting" if settings.token else token_path(settings)
            err(f"Serving {url_of(listener, name)}/mcp with the bearer token in {where}")
            await anyio.sleep_forever()


def _end_by_signal(number: signal.Signals) -> None:
    """Unwinding could hang on a read of standard input, and all that matters is stored by now."""
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
