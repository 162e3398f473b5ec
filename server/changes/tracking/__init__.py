"""Finds out what a command changed by comparing a tree with its snapshot, and records every change in a log."""
