"""The ACP side of Locum: styles, processes and sessions. It knows nothing of MCP."""
