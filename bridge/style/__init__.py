"""The style format, which says how to start and isolate one kind of agent."""
