"""MCP on stdio and on HTTP."""
