"""Conversations and turns. This package knows nothing of MCP or of reply text."""
