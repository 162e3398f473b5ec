"""Proof of isolation: a scripted model, a planted home, and the verdict."""
