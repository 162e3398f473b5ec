"""Reads the content of one file, as text or as an image."""
