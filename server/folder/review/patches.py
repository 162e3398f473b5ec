"""Git's patch format: splits a patch by file, and writes the patch of a new file."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from locum.server.folder.content.reading import load
from locum.server.folder.git.notation import git_mode, quote_if_needed, unquote

HEADING = b"diff --git "
RENAME_LINE = re.compile(rb"^(rename (?:from|to) )(.*)", re.MULTILINE)
OLD_BLOB = re.compile(rb"^index ([0-9a-f]+)\.\.", re.MULTILINE)


@dataclass(frozen=True)
class FilePatch:
    """The part of a patch that is about one file."""

    data: bytes

    @cached_property
    def header(self) -> bytes:
        end = self.data.find(b"\n@@")
        return self.data if end < 0 else self.data[: end + 1]

    @cached_property
    def names(self) -> list[str]:
        """The file's name, or both names if the file was renamed."""
        if renamed := RENAME_LINE.findall(self.header):
            return [unquote(name) for _, name in renamed]
        # The heading is "a/NAME b/NAME". A name may hold spaces, so only the length tells where the first ends.
        both_sides = self.data[len(HEADING) : self.data.index(b"\n")]
        old_side = both_sides[: len(both_sides) // 2]
        return [unquote(old_side).removeprefix("a/")]

    @property
    def name(self) -> str:
        return self.names[-1]

    @property
    def status(self) -> str:
        """The letter that `git diff --name-status` gives."""
        if len(self.names) > 1:
            return "R"
        if b"\nnew file mode " in self.header:
            return "A"
        return "D" if b"\ndeleted file mode " in self.header else "M"

    @property
    def is_binary(self) -> bool:
        return b"\nBinary files " in self.header

    @cached_property
    def added(self) -> int:
        return self.data.count(b"\n+", len(self.header))

    @cached_property
    def removed(self) -> int:
        return self.data.count(b"\n-", len(self.header))

    @property
    def old_blob(self) -> str | None:
        """The start of the id of the old content, unless the content is unchanged."""
        match = OLD_BLOB.search(self.header)
        return match[1].decode() if match else None

    def beneath(self, prefix: str) -> "FilePatch":
        """Git puts --src-prefix in every line of a header but those of a rename. This adds it there."""
        header = RENAME_LINE.sub(lambda line: line[1] + quote_if_needed(prefix + unquote(line[2])), self.header)
        return FilePatch(header + self.data[len(self.header) :])

    def without_binary_data(self) -> "FilePatch":
        header, found, _ = self.header.partition(b"\nGIT binary patch\n")
        return FilePatch(header + b"\n" + _binary_line(f"a/{self.names[0]}", f"b/{self.name}")) if found else self


def split_by_file(patch: bytes) -> Iterator[FilePatch]:
    # Every line of a file's content has a prefix, so none can pass for a heading.
    _, *parts = (b"\n" + patch.removesuffix(b"\n")).split(b"\n" + HEADING)
    for part in parts:
        yield FilePatch(b"".join([HEADING, part, b"\n"]))


def new_file_patch(path: Path, name: str) -> FilePatch:
    """The patch that adds an untracked file. Git could print it only after a write to the index."""
    data = os.readlink(bytes(path)) if path.is_symlink() else load(path, name)
    mode = git_mode(path.lstat().st_mode)
    new_label = quote_if_needed(f"b/{name}")
    header = b"%s%s %s\nnew file mode %s\n" % (HEADING, quote_if_needed(f"a/{name}"), new_label, mode)
    if b"\0" in data:
        return FilePatch(header + _binary_line("/dev/null", f"b/{name}"))
    if not data:
        return FilePatch(header)
    lines = data.removesuffix(b"\n")
    start = b"--- /dev/null\n+++ %s\n@@ -0,0 +1,%d @@\n+" % (new_label, lines.count(b"\n") + 1)
    end = b"\n" if data.endswith(b"\n") else b"\n\\ No newline at end of file\n"
    return FilePatch(header + start + lines.replace(b"\n", b"\n+") + end)


def _binary_line(old: str, new: str) -> bytes:
    return b"Binary files %s and %s differ\n" % (quote_if_needed(old), quote_if_needed(new))
