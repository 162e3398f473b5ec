"""Locum's Python API."""
