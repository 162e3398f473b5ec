"""Registering Locum in an MCP client."""
