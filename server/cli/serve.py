"""`locum serve`."""

import gc
import signal
from pathlib import Path
from typing import Annotated

import typer

from locum.bridge.access import Access


def serve(
    http: Annotated[bool, typer.Option("--http", help="Serve streamable HTTP at /mcp, not stdio.")] = False,
    host: Annotated[str, typer.Option(help="With --http.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="With --http; 0 picks a free one.")] = 8765,
    root: Annotated[
        list[Path] | None,
        typer.Option(exists=True, file_okay=False, resolve_path=True, help="A folder that may be shared. Repeatable."),
    ] = None,
    allow: Annotated[Access | None, typer.Option(help="The most access that a caller may ask for.")] = None,
    wait: Annotated[float | None, typer.Option(help="Seconds that a call waits before it returns `running`.")] = None,
) -> None:
    """Run the MCP server."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Until the server listens for it, with no traceback.
    import anyio

    from locum.server import api as app
    from locum.server.settings import load_settings
    from locum.server.transport import http as endpoint  # noqa: F401

    settings = load_settings(roots=root, allow=allow, wait=wait)
    gc.freeze()
    gc.set_threshold(2000)
    if http:
        anyio.run(app.serve_http, settings, host, port)
    else:
        anyio.run(app.serve_stdio, settings)
