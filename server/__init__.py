"""The MCP side of Locum: tools, conversations, folders and the command line."""

__version__ = "0.1.0"
