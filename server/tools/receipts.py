"""A receipt in words."""

from locum.server.folder.wording import counted, label
from locum.server.store.receipt import Receipt

MAX_FILES_NAMED = 5
MAX_NAME_CHARACTERS = 100


def describe(receipt: Receipt) -> str:
    """What follows `saw:` in a header, and in `locum log`."""
    parts = []
    if receipt.changed_files_seen is not None:
        parts.append(_changes(receipt.changed_files_seen, receipt.changes_unseen))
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


def _changes(seen: int, unseen: list[str]) -> str:
    total = seen + len(unseen)
    if not total:
        return "an empty diff"
    share = f"{seen} of {counted(total, 'changed file')}"
    if not unseen:
        return share
    names = ", ".join(label(name[-MAX_NAME_CHARACTERS:]) for name in unseen[:MAX_FILES_NAMED])
    if len(unseen) > MAX_FILES_NAMED:
        names += f" and {len(unseen) - MAX_FILES_NAMED} more"
    return f"{share} (not {names})"


def _commands(receipt: Receipt) -> str:
    status = receipt.commands[-1].exit_status
    ending = "stopped" if status is None else f"exit {status}"
    return f"ran {counted(len(receipt.commands), 'command')} (last: {ending})"
