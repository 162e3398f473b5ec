"""Git's patch format: splits a patch by file, and writes the patch of a new file."""

import codecs
import io
import os
import re
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from locum.bridge.errors import LocumError
from locum.server.folder.reading import load

HEADING = "diff --git "
# Every line of a file's content has a prefix, so none can pass for a heading.
HEADING_START = re.compile(b"^" + HEADING.encode(), re.MULTILINE)
RENAME_LINE = re.compile(rb"^rename (?:from|to) (.*)", re.MULTILINE)


@dataclass(frozen=True)
class FilePatch:
    """The part of a patch that is about one file."""

    data: bytes

    def names(self) -> list[str]:
        """The file's name, or both names if the file was renamed."""
        header, _, _ = self.data.partition(b"\n@@")
        if renamed := RENAME_LINE.findall(header):
            return [_unquote(name) for name in renamed]
        # The heading is "a/NAME b/NAME". A name may hold spaces, so only the length tells where the first ends.
        both_sides = self.data[len(HEADING) : self.data.index(b"\n")]
        old_side = both_sides[: len(both_sides) // 2]
        return [_unquote(old_side).removeprefix("a/")]

    def lines(self) -> Iterator[str]:
        return _decode_lines(self.data)


def split_by_file(patch: bytes) -> Iterator[FilePatch]:
    starts = [heading.start() for heading in HEADING_START.finditer(patch)]
    for start, end in pairwise([*starts, len(patch)]):
        yield FilePatch(patch[start:end])


def new_file_lines(path: Path, name: str) -> Iterator[str]:
    """The patch that adds an untracked file. Git could print it only after a write to the index."""
    old_label = _label(f"a/{name}")
    new_label = _label(f"b/{name}")
    yield f"{HEADING}{old_label} {new_label}"
    if name.endswith("/"):
        yield "A new repository of its own, whose files are not shown."
        return
    try:
        data, mode = _content_and_mode(path, name)
    except (LocumError, OSError) as error:
        yield f"A new file that is not shown. {error}"
        return
    yield f"new file mode {mode}"
    if b"\0" in data:
        yield f"Binary files /dev/null and {new_label} differ"
    elif data:
        yield "--- /dev/null"
        yield f"+++ {new_label}"
        yield from _added_hunk(data)


def _content_and_mode(path: Path, name: str) -> tuple[bytes, str]:
    """What git would store for a file. The content of a link is the path that it points to."""
    if path.is_symlink():
        return os.readlink(bytes(path)), "120000"
    data = load(path, name)
    is_executable = path.stat().st_mode & stat.S_IXUSR
    return data, "100755" if is_executable else "100644"


def _added_hunk(data: bytes) -> Iterator[str]:
    line_count = data.removesuffix(b"\n").count(b"\n") + 1
    yield f"@@ -0,0 +1,{line_count} @@"
    for line in _decode_lines(data):
        yield f"+{line}"
    if not data.endswith(b"\n"):
        yield "\\ No newline at end of file"


def _decode_lines(data: bytes) -> Iterator[str]:
    for line in io.BytesIO(data):
        yield line.decode(errors="replace").removesuffix("\n")


def _label(name: str) -> str:
    """`name`, quoted if it holds a control character, which could break the line."""
    return repr(name) if re.search("[\0-\x1f]", name) else name


def _unquote(name: bytes) -> str:
    if name.startswith(b'"'):
        name = codecs.decode(name[1:-1], "unicode_escape").encode("latin-1")
    return os.fsdecode(name)
