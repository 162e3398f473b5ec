"""Attaching a caller's files to a prompt. A file that the turn's draft has changed is attached as the draft has it."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from locum.bridge.acp.messages import ContentBlock
from locum.bridge.errors import LocumError
from locum.bridge.wording import quoted
from locum.server.changes.stored import history
from locum.server.changes.stored.storage import Storage
from locum.server.changes.stored.versions import Contents, Version, is_file
from locum.server.core.caller import Caller
from locum.server.core.grant import Grant
from locum.server.folder.attachments import attach, read_from_disk


def attachments(caller: Caller, grant: Grant, names: Sequence[str], state_dir: Path) -> list[ContentBlock]:
    """This blocks its thread."""
    if not grant.draft or caller.draft:  # Beneath a draft, the caller's own folder is the draft's copy.
        return attach(caller.roots, grant.folder, names)
    storage = Storage(state_dir, grant.draft.conversation)
    unapplied = history.unapplied(storage)
    latest = {change.name: change.after for change in unapplied.changes}
    top = grant.draft.folder.origin
    drafted = {top / name: latest[name] for name in unapplied.changed_files() if name in latest}
    return attach(caller.roots, grant.folder, names, read=partial(_read, drafted, storage.contents))


def _read(drafted: dict[Path, Version | None], contents: Contents, path: Path, name: str) -> bytes:
    if path not in drafted:
        return read_from_disk(path, name)
    if not is_file(drafted[path]):
        cause = f"The draft has deleted {quoted(name)}, or made it a link or a folder."
        raise LocumError("bad_input", cause, "Leave it out of `files`.")
    return contents.load(drafted[path])
