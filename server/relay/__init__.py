"""Relays the tools of the MCP servers that the user has given to an agent.

Start with `Relay` in relay.py. It keeps a `ServerConnection` for each server, whose `RelayClient` speaks MCP through
stdio.py or http.py. offer.py, names.py and schemas.py decide what the agent is shown, and results.py what it gets back.
"""
