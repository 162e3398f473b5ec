"""Writes and edits one text file. These functions block, so they run in a worker thread."""

import logging
import os
import stat
from pathlib import Path

from locum.bridge.errors import LocumError
from locum.bridge.system.files import write_atomically
from locum.bridge.wording import quoted
from locum.server.changes.edits import matching
from locum.server.changes.edits.targets import failing_to, new_folders, require_utf8_path, umask
from locum.server.changes.stored.versions import Change, Contents, Version, digest_of
from locum.server.changes.workspace import Workspace
from locum.server.folder.content.line_endings import with_lf
from locum.server.folder.content.reading import MAX_FILE_BYTES, load_text
from locum.server.folder.content.text import Text

log = logging.getLogger(__name__)

MAX_LINES_NAMED = 30


def write(workspace: Workspace, name: str, content: str) -> str:
    """Create a text file, or replace one that the conversation has seen as it is."""
    with workspace.editing() as contents:
        path = workspace.folder.resolve(name)
        if name.endswith("/"):
            raise LocumError(
                "bad_input", f"{quoted(name)} names a folder.", "Name a file; its folders are made with it."
            )
        before = load_text(path, name) if os.path.exists(path) else None
        if before is not None:
            _require_replaceable(workspace, path, name=name, text=before)
        after = (before or Text()).rewritten(content)
        _save(workspace, path, name=name, before=before, after=after, contents=contents)
        workspace.note_read(path, after.encode())
    verb = "Created" if before is None else "Replaced"
    return f"{verb} {quoted(name)}."


def edit(workspace: Workspace, name: str, *, old: str, new: str, every: bool) -> str:
    """Replace the one `old` in a text file, or every one."""
    with workspace.editing() as contents:
        path = workspace.folder.resolve(name)
        before = load_text(path, name)
        body = with_lf(before.body)
        old = with_lf(before.without_bom(old))
        new = before.without_bom(new)
        offsets = matching.find(body, old, every=every)
        if not before.is_utf8 and not new.isascii():
            raise LocumError(
                "bad_input",
                cause=f"{quoted(name)} is not UTF-8, so text beyond ASCII would mix two encodings in it.",
                advice="Keep `new` to ASCII, or tell the user that the file needs converting.",
            )
        _require_size(len(body) + len(offsets) * (len(new) - len(old)), name)
        after = before.replaced(offsets, len(old), new)
        was_seen = _has_seen(workspace, path, before)
        _save(workspace, path, name=name, before=before, after=after, contents=contents)
        if was_seen:
            workspace.note_read(path, after.encode())
    return f"Edited {quoted(name)} {_places(body, offsets)}."


def _places(body: str, offsets: list[int]) -> str:
    lines = list(dict.fromkeys(matching.line_numbers(body, offsets)))
    listed = ", ".join(map(str, lines[:MAX_LINES_NAMED]))
    if len(lines) > MAX_LINES_NAMED:
        listed += ", ..."
    where = f"at line {listed}" if len(lines) == 1 else f"at lines {listed}"
    return where if len(offsets) == 1 else f"in {len(offsets):,} places, {where}"


def _has_seen(workspace: Workspace, path: Path, text: Text) -> bool:
    return workspace.known.last_seen(workspace.folder.name_of(path)) == digest_of(text.encode())


def _require_replaceable(workspace: Workspace, path: Path, *, name: str, text: Text) -> None:
    if not text.is_utf8:
        raise LocumError(
            "bad_input",
            cause=f"{quoted(name)} is not UTF-8, so rewriting it would lose the characters that cannot be shown.",
            advice="Use edit_file, which keeps them.",
        )
    if workspace.known.last_seen(workspace.folder.name_of(path)) is None:
        raise LocumError(
            "bad_input", f"{quoted(name)} exists, and you have not read it.", "Read it first, or use edit_file."
        )
    if not _has_seen(workspace, path, text):
        raise LocumError(
            "conflict",
            cause=f"{quoted(name)} has changed since you read it.",
            advice="Read it again and keep those changes, or use edit_file.",
        )


def _require_size(size: int, name: str) -> None:
    if size > MAX_FILE_BYTES:
        raise LocumError(
            "limit", f"{quoted(name)} would be over {MAX_FILE_BYTES:,} bytes.", "Split it into smaller files."
        )


def _save(workspace: Workspace, path: Path, *, name: str, before: Text | None, after: Text, contents: Contents) -> None:
    data = after.encode()
    _require_size(len(data), name)
    require_utf8_path(workspace.folder, path, name)
    if before == after:
        return
    digest = contents.save(data)
    old_digest = "" if before is None else contents.save(before.encode())
    relative = workspace.folder.name_of(path)
    with failing_to(f"write {quoted(name)}"):
        if before is None:
            new_file = Version(stat.S_IFREG | (0o666 & ~umask()), digest)
            with workspace.recording([*new_folders(workspace.folder, relative), Change(relative, None, new_file)]):
                path.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(path, data, sync=True)
        else:
            status = path.stat()
            # Opening the file fails if it is read-only. A rename alone would replace it.
            os.close(os.open(path, os.O_WRONLY | os.O_NONBLOCK))
            change = Change(relative, Version(status.st_mode, old_digest), Version(status.st_mode, digest))
            with workspace.recording([change]):
                owner = (status.st_uid, status.st_gid)
                write_atomically(path, data, mode=stat.S_IMODE(status.st_mode), owner=owner, sync=True)
    log.debug("Wrote %d bytes to %r", len(data), str(path))
