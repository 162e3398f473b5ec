"""The style format, which says how to start and isolate one kind of agent.

Start with `Style` in schema.py. loader.py reads and checks a style, and template.py expands its values for one user.
"""
