"""The Agent Client Protocol. Every ACP name and message shape is in this package."""
