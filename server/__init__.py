"""The MCP side of Locum: tools, conversations, folders and the command line."""
