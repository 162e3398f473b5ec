"""MCP on standard input and output."""

from mcp.server.stdio import stdio_server

from locum.server.core.caller import Caller
from locum.server.core.service import Service
from locum.server.transport.handlers import mcp_server


async def serve_stdio(service: Service, caller: Caller) -> None:
    """Serve one client until it closes its end."""
    server = mcp_server(service, caller)
    async with stdio_server() as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())
