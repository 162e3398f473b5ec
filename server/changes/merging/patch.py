"""Turns changes into a git patch, and counts their lines. Git compares them in a repository of our own."""

import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from locum.bridge.errors import LocumError
from locum.bridge.system import files
from locum.server.changes.git import ConversationGit
from locum.server.changes.stored.versions import Change, Contents, Version, digest_of, file_or_link
from locum.server.folder.git.notation import git_mode, quote
from locum.server.folder.matching import globs
from locum.server.folder.pages import PAGE_BYTES

NUMSTAT_COUNTS = re.compile(rb"^(\d+)\t(\d+)\t", re.MULTILINE)


@dataclass(frozen=True)
class ChangeSize:
    """How many files a change touches, and how many lines it adds and removes."""

    files: int = 0
    added: int = 0
    removed: int = 0


def patch_to_read(changes: list[Change], git: ConversationGit) -> bytes:
    """A patch that only says of a binary file that it differs."""
    return _remembered(_make_to_read, changes, git)


def patch_to_apply(changes: list[Change], git: ConversationGit) -> bytes:
    """A patch for `git apply`. It is valid UTF-8, so that it can travel as text: other content is sent as binary."""
    return _remembered(_make_to_apply, changes, git)


def _remembered(
    make: Callable[[list[Change], ConversationGit], bytes], changes: list[Change], git: ConversationGit
) -> bytes:
    """Changes name their contents by digest, so equal changes always have the same patch."""
    # The key comes last, so that a file which was cut short has none.
    key = digest_of(ascii([make.__name__, changes]).encode()).encode()
    with suppress(FileNotFoundError):
        saved = git.storage.last_patch.read_bytes()
        if saved.endswith(key):
            return saved.removesuffix(key)
    patch = make(changes, git)
    if len(patch) > PAGE_BYTES:
        with suppress(OSError):
            files.write_atomically(git.storage.last_patch, patch + key, mode=0o600)
    return patch


def _make_to_read(changes: list[Change], git: ConversationGit) -> bytes:
    return _compare(changes, git, ["--patch"])


def _make_to_apply(changes: list[Change], git: ConversationGit) -> bytes:
    contents = git.storage.contents
    not_utf8 = [
        change.name
        for change in changes
        if not (_is_utf8(contents.load(change.before)) and _is_utf8(contents.load(change.after)))
    ]
    return _compare(changes, git, ["--patch", "--binary"], binary=not_utf8)


def measure(changes: list[Change], git: ConversationGit) -> ChangeSize:
    try:
        counts = NUMSTAT_COUNTS.findall(_compare(changes, git, ["--numstat"]))
    except LocumError as error:
        if error.kind != "not_installed":
            raise
        counts = [_count_roughly(change, git.storage.contents) for change in changes]
    return ChangeSize(
        files=len({change.name for change in changes if change.touches_a_file}),
        added=sum(int(added) for added, _ in counts),
        removed=sum(int(removed) for _, removed in counts),
    )


def _count_roughly(change: Change, contents: Contents) -> tuple[int, int]:
    """Edits and undo work where git is not installed. A line that only moves within its file is not counted there."""
    before, after = (Counter(contents.load(version).splitlines()) for version in (change.before, change.after))
    return (after - before).total(), (before - after).total()


def _compare(changes: list[Change], git: ConversationGit, options: list[str], *, binary: Sequence[str] = ()) -> bytes:
    output = b""
    for group in _groups(changes):
        with git.empty_repository() as directory:
            _write_attributes(directory, binary)
            commits = _commit("before", {change.name: change.before for change in group}, git.storage.contents)
            commits += _commit("after", {change.name: change.after for change in group}, git.storage.contents)
            # Git would refuse names that only other systems reserve, and sync files that are about to be deleted.
            settings = ["--git-dir=.", "-c", "core.protectNTFS=false", "-c", "core.fsync=none"]
            fast_import = [*settings, "-c", "fastimport.unpackLimit=0", "fast-import", "--quiet"]
            git.run(fast_import, cwd=directory, stdin=commits)
            if not all(_is_utf8(os.fsencode(change.name)) for change in group):
                settings += ["-c", "core.quotePath=true"]
            arguments = [*settings, "diff-tree", "-r", "--find-renames", *options, "before", "after"]
            output += git.run(arguments, cwd=directory).stdout
    return output


def _groups(changes: list[Change]) -> list[list[Change]]:
    """The first change of each file, then the second of those that have one, and so on."""
    groups: dict[int, list[Change]] = {}
    seen: Counter[str] = Counter()
    for change in changes:
        if change.touches_a_file:
            groups.setdefault(seen[change.name], []).append(change)
            seen[change.name] += 1
    return list(groups.values())


def _commit(branch: str, versions: dict[str, Version | None], contents: Contents) -> bytes:
    """A commit in the input format of git fast-import."""
    parts = [b"commit refs/heads/%s\ncommitter <> 0 +0000\ndata 0\n" % branch.encode()]
    for name, version in versions.items():
        if file := file_or_link(version):
            data = contents.load(file)
            parts += [b"M %s inline %s\ndata %d\n" % (git_mode(file.mode), quote(name), len(data)), data, b"\n"]
    return b"".join(parts)


def _write_attributes(git_dir: Path, binary: Sequence[str]) -> None:
    patterns = [f"/{globs.escape(name)}" for name in binary]
    (git_dir / "info/attributes").write_bytes(b"".join(quote(pattern) + b" -diff\n" for pattern in patterns))


def _is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True
