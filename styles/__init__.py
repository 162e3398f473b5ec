"""Data only: how to start and isolate each agent, and what the audit plants for it."""
