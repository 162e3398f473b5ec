"""How a session is told of this server."""

import sys
from dataclasses import dataclass, field

import anyio

from locum.bridge.acp.jsonrpc import Message
from locum.bridge.system import stdio_relay


@dataclass(frozen=True)
class McpServer:
    """A session's way back to this server."""

    url: str
    token: str = field(repr=False)
    tools: tuple[str, ...]
    connected: anyio.Event
    """Set once the agent has asked for its tools."""

    def over_http(self, name: str) -> Message:
        headers = [{"name": "Authorization", "value": f"Bearer {self.token}"}]
        return {"type": "http", "name": name, "url": self.url, "headers": headers}

    def over_stdio(self, name: str) -> Message:
        """The transport that ACP requires of every agent."""
        env = [
            {"name": stdio_relay.URL_VARIABLE, "value": self.url},
            {"name": stdio_relay.TOKEN_VARIABLE, "value": self.token},
        ]
        return {"name": name, "command": sys.executable, "args": ["-I", "-S", stdio_relay.__file__], "env": env}
