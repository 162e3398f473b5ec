"""Running an agent's shell commands."""
