"""A receipt in words."""

from locum.bridge.wording import counted, label, some_of
from locum.server.store.receipt import Receipt

MAX_FILES_NAMED = 5
MAX_NAME_CHARACTERS = 100


def describe(receipt: Receipt) -> str:
    """What follows `saw:` in a header, and in `locum log`."""
    parts = []
    if receipt.changed_files_seen is not None:
        parts.append(_changes(receipt.changed_files_seen, receipt.changes_unseen, receipt.changes_within))
    if receipt.files_read:
        parts.append(f"read {counted(len(receipt.files_read), 'file')}")
    if receipt.searches:
        parts.append(f"searched {counted(receipt.searches, 'time')}")
    if receipt.history_calls:
        parts.append(f"read history {counted(receipt.history_calls, 'time')}")
    if receipt.commands:
        parts.append(_commands(receipt))
    if receipt.edited_after_command:
        parts.append("edited after the last command")
    if not parts:
        parts.append("read no files")
    if receipt.incomplete:
        parts.append("incomplete, as its built-in tools are not observed")
    return "; ".join(parts)


def _changes(seen: int, unseen: list[str], within: list[str]) -> str:
    total = seen + len(unseen)
    words = f"{seen} of {counted(total, 'changed file')}" if total else "an empty diff"
    if within:
        words += f" in {_listed(within)} only"
    if unseen:
        words += f" (not {_listed(unseen)})"
    return words


def _listed(names: list[str]) -> str:
    return some_of([label(name[-MAX_NAME_CHARACTERS:]) for name in names], MAX_FILES_NAMED)


def _commands(receipt: Receipt) -> str:
    status = receipt.commands[-1].exit_status
    ending = "stopped" if status is None else f"exit {status}"
    return f"ran {counted(len(receipt.commands), 'command')} (last: {ending})"
