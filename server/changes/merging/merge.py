"""Three-way merges of one file, and the joining of a file's changes into one."""

from dataclasses import dataclass

from locum.server.changes.git import ConversationGit
from locum.server.changes.stored.versions import Change, Version, is_file, is_folder

# git merge-file ends with the number of conflicts, up to this.
MAX_CONFLICTS = 127
LABELS = ("folder", "base", "draft")


@dataclass(frozen=True)
class Merged:
    """The result of a merge. After a conflict, `version` has conflict markers, or else is what was there."""

    version: Version | None
    is_conflict: bool = False


def merge(current: Version | None, change: Change, git: ConversationGit) -> Merged:
    """Make `change` to a path that holds `current`, which may have moved on from `change.before`."""
    if current == change.before:
        return Merged(change.after)
    if change.after in (current, change.before):
        return Merged(current)
    if change.after is None and current and change.before and _differ_only_in_permissions(current, change.before):
        return Merged(None)  # Some file systems give a new file other permissions than it was made with.
    if is_folder(change.before) and is_folder(current):
        return Merged(current if is_folder(change.after) else change.after)
    if is_folder(change.after) and is_folder(current):
        return Merged(current)
    if is_folder(change.before) and is_folder(change.after):
        return Merged(current)  # The permissions of a folder that is gone no longer matter.
    if all(version is None or is_file(version) for version in (current, change.before, change.after)):
        return _merge_files(current, change, git)
    return Merged(current, is_conflict=True)


def _differ_only_in_permissions(one: Version, other: Version) -> bool:
    return is_file(one) and is_file(other) and one.digest == other.digest


def _merge_files(current: Version | None, change: Change, git: ConversationGit) -> Merged:
    contents = git.storage.contents
    ours, base, theirs = (contents.load(version) for version in (current, change.before, change.after))
    # A deletion against an edit is a conflict, even where the lines would merge.
    is_conflict = current is None or change.after is None
    if theirs in (ours, base):
        data = ours
    elif ours == base:
        data = theirs
    elif any(b"\0" in side for side in (ours, base, theirs)):
        return Merged(current, is_conflict=True)
    else:
        data, has_markers = _merge_text([ours, base, theirs], git)
        is_conflict = is_conflict or has_markers
    if is_conflict and b"<<<<<<< " not in data:
        return Merged(current, is_conflict=True)
    return Merged(Version(_merge_modes(current, change), contents.save(data)), is_conflict)


def _merge_text(sides: list[bytes], git: ConversationGit) -> tuple[bytes, bool]:
    with git.empty_repository() as directory:
        for label, data in zip(LABELS, sides, strict=True):
            (directory / label).write_bytes(data)
        arguments = ["--git-dir=.", "merge-file", "--stdout", *LABELS]
        done = git.run(arguments, cwd=directory, accept=range(MAX_CONFLICTS + 1))
    return done.stdout, done.returncode > 0


def _merge_modes(current: Version | None, change: Change) -> int:
    if current and change.before and change.after and current.mode == change.before.mode:
        return change.after.mode
    kept = current or change.after
    assert kept
    return kept.mode


def combine(changes: list[Change], git: ConversationGit) -> list[Change]:
    """One change for each path, without what somebody else did to the path between two of `changes`.

    Where somebody else's edit touches the same lines, the changes on either side of it stay apart, in order.
    """
    by_name: dict[str, list[Change]] = {}
    for change in changes:
        earlier = by_name.setdefault(change.name, [])
        if earlier:
            # Taking the earlier change back out of the later start leaves only the other person's edit.
            start = merge(change.before, earlier[-1].reversed(), git)
            if not start.is_conflict:
                earlier.pop()
                change = Change(change.name, start.version, change.after)
        if change.before != change.after:
            earlier.append(change)
    return [change for name in sorted(by_name) for change in by_name[name]]
