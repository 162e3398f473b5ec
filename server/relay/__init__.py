"""Relays the tools of the MCP servers that the user has given to an agent."""
