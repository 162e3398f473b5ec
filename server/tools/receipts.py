"""A receipt in words."""

from locum.server.store.receipt import Receipt


def describe(receipt: Receipt) -> str:
    """What follows `saw:` in a header, and in `locum log`."""
    return f"ran {len(receipt.commands)} commands"
