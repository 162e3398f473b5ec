"""Running an agent's shell commands, confined to its folder."""
