"""Compares paths with each other, with one glob, and with a list of patterns. Nothing here touches the disk."""
