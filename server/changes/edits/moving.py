"""Moves and deletes files and folders. These functions block, so they run in a worker thread."""

import os
import stat
from pathlib import Path

from locum.bridge.errors import LocumError
from locum.bridge.wording import counted, quoted
from locum.server.changes.edits.targets import failing_to, new_folders, require_utf8_path
from locum.server.changes.stored.versions import Change, Contents, UnsavableError, Version, is_folder
from locum.server.changes.workspace import Workspace
from locum.server.folder.paths import Folder

MAX_FILES = 20_000
MAX_BYTES = 500_000_000
ASK_THE_USER = "Leave it, and tell the user."


def move(workspace: Workspace, name: str, to: str) -> str:
    folder = workspace.folder
    with workspace.editing() as contents, failing_to(f"move {quoted(name)}"):
        source = _existing(folder, name)
        target = _entry(folder, to)
        _require_free(folder, target, source=source, to=to)
        old_name = folder.name_of(source)
        new_name = folder.name_of(target)
        versions = _save_all(folder, source, name=name, contents=contents)
        new_names = {each: new_name + each.removeprefix(old_name) for each in versions}
        rules = folder.with_cached_rules()
        for each, version in versions.items():
            if not is_folder(version) and not rules.shows(new_names[each]):
                raise _would_be_hidden(new_names[each])
        changes = [
            *(Change(each, version, None) for each, version in versions.items()),
            *new_folders(folder, new_name),
            *(Change(new_names[each], None, version) for each, version in versions.items()),
        ]
        with workspace.recording(changes):
            target.parent.mkdir(parents=True, exist_ok=True)
            source.rename(target)
        seen = {new_names[each]: workspace.known.last_seen(each) for each in versions}
        workspace.known.note_seen({each: digest for each, digest in seen.items() if digest})
    return f"Moved {_describe(name, versions)} to {quoted(to)}."


def delete(workspace: Workspace, name: str) -> str:
    folder = workspace.folder
    with workspace.editing() as contents, failing_to(f"delete {quoted(name)}"):
        versions = _save_all(folder, _existing(folder, name), name=name, contents=contents)
        innermost_first = [Change(each, versions[each], None) for each in reversed(versions)]
        with workspace.recording(innermost_first):
            # Only what was saved is deleted. A file that appears meanwhile keeps its folder in place.
            for change in innermost_first:
                remove = os.rmdir if is_folder(change.before) else os.unlink
                remove(folder.path / change.name)
    return f"Deleted {_describe(name, versions)}."


def _entry(folder: Folder, name: str) -> Path:
    """The checked path of `name`. If that is a link, it is the link itself, and not what it points to."""
    parent, last = os.path.split(name.rstrip("/"))
    if last not in ("", ".", "..") and (parent or last != "~"):
        try:
            link = folder.resolve(parent or ".") / last
        except LocumError:
            return folder.resolve(name)
        if os.path.islink(link) and folder.shows(folder.name_of(link)):
            return link
    return folder.resolve(name)


def _existing(folder: Folder, name: str) -> Path:
    path = _entry(folder, name)
    if path == folder.path:
        raise LocumError("not_allowed", f"{quoted(name)} is the shared folder itself.", "Name something inside it.")
    if not os.path.lexists(path):
        raise LocumError("bad_input", f"{quoted(name)} does not exist.", "Check the path with search_files.")
    return path


def _require_free(folder: Folder, target: Path, *, source: Path, to: str) -> None:
    names_a_folder = to.endswith("/") or (target.is_dir() and not target.is_symlink())
    if names_a_folder and (os.path.lexists(target) or not source.is_dir()):
        example = quoted(os.path.join(to, source.name))
        raise LocumError("bad_input", f"{quoted(to)} names a folder.", f"Give the whole new path, such as {example}.")
    if os.path.lexists(target):
        raise LocumError("bad_input", f"{quoted(to)} already exists.", "Choose another name, or delete it first.")
    if target.is_relative_to(source):
        raise LocumError("bad_input", f"{quoted(to)} lies inside what is being moved.", "Choose a path outside it.")
    require_utf8_path(folder, target, to)


def _would_be_hidden(name: str) -> LocumError:
    return LocumError("not_allowed", f"The move would create {quoted(name)}, which is hidden.", "Choose another path.")


def _save_all(folder: Folder, top: Path, *, name: str, contents: Contents) -> dict[str, Version]:
    """Save for undo all that is at `top`. A folder comes before what is in it."""
    paths = _list(top, name)
    if not top.is_symlink() and top.is_dir() and folder.hidden_beneath(top):
        raise LocumError(
            "not_allowed", f"{quoted(name)} has a hidden file in it.", "Move or delete the other files one by one."
        )
    versions = {}
    for path in paths:
        try:
            version = contents.capture(path)
        except UnsavableError as error:
            cause = f"{quoted(folder.name_of(path))} cannot be saved for undo, as it is {error}."
            raise LocumError("limit", cause, ASK_THE_USER) from error
        if version:
            versions[folder.name_of(path)] = version
    return versions


def _list(top: Path, name: str) -> list[Path]:
    paths = [top]
    size = 0
    for path in paths:
        status = path.lstat()
        size += status.st_size
        if stat.S_ISDIR(status.st_mode):
            paths += sorted(path.iterdir())
        if len(paths) > MAX_FILES or size > MAX_BYTES:
            cause = f"{quoted(name)} cannot be saved for undo: it has over {MAX_FILES:,} files or {MAX_BYTES:,} bytes."
            raise LocumError("limit", cause, ASK_THE_USER)
    return paths


def _describe(name: str, versions: dict[str, Version]) -> str:
    count = len([version for version in versions.values() if not is_folder(version)])
    if count == len(versions):
        return quoted(name)
    return f"the folder {quoted(name)} with {counted(count, 'file')}"
