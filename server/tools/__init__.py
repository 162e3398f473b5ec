"""What a model sees: the tools, their arguments and their replies."""
