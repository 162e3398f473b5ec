"""From an agent's config to the command line that starts it."""
