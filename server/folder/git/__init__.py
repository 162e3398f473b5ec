"""Asks git about a repository, without changing it. Nothing here knows which files are hidden."""
