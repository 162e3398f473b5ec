"""Judges files behind a clean filter, such as Git LFS or git-crypt, without running the filter.

Git compares such a file as it lies on disk with what the filter made of it, so its patch says nothing true.
"""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from locum.server.folder.git.runner import Git

Verdict = Literal["changed", "unchanged", "unknown"]
NAMES_PER_COMMAND = 500
MAX_POINTER_BYTES = 1_024
INDEX_ENTRY = re.compile(rb"\d+ (\w+) .*\bsize: (\d+)", re.DOTALL)
LFS_POINTER = re.compile(rb"version https://git-lfs\S+\noid sha256:(\w+)\n")


def filters_of(git: Git, names: Sequence[str]) -> dict[str, str]:
    """For each of `names` that git would pass through a filter, the filter's name."""
    keys = (re.fullmatch(r"filter\.(.*)\.(?:clean|process)", key) for key in git.settings)
    configured = {key[1] for key in keys if key}
    if not configured:
        return {}
    fields = []
    for start in range(0, len(names), NAMES_PER_COMMAND):
        fields += git.names("check-attr", "-z", "filter", "--", *names[start : start + NAMES_PER_COMMAND])
    return {name: value for name, value in zip(fields[::3], fields[2::3], strict=True) if value in configured}


def judge(git: Git, name: str, old_blob: str) -> Verdict:
    """Whether the file `name` differs from the blob whose id starts with `old_blob`."""
    path = git.top / name
    if path.is_symlink() or not path.is_file():
        return "changed"
    if old_digest := _lfs_digest(git, old_blob):
        return "unchanged" if _digest(path) == old_digest else "changed"
    entry = INDEX_ENTRY.match(git.run("ls-files", "--stage", "--debug", "-z", "--", name))
    if not entry or not entry[1].startswith(old_blob.encode()):
        return "changed"
    # The index holds the size that the file had on disk when it was added, or 0 if git no longer trusts it.
    return "unknown" if int(entry[2]) in (0, path.stat().st_size) else "changed"


def _lfs_digest(git: Git, blob: str) -> str | None:
    if int(git.run("cat-file", "-s", blob)) > MAX_POINTER_BYTES:
        return None
    pointer = LFS_POINTER.match(git.run("cat-file", "blob", blob))
    return pointer[1].decode() if pointer else None


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
