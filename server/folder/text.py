"""A text file's content, held so that every byte which a change does not touch can be put back."""

import codecs
from collections import defaultdict, deque
from dataclasses import dataclass, replace

from locum.bridge.errors import LocumError

CODECS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be", b"": "utf-8"}
MARK = "\ufeff"


@dataclass(frozen=True)
class Text:
    body: str = ""
    mark: bytes = b""

    @classmethod
    def decode(cls, data: bytes) -> "Text | None":
        """None if the data is binary."""
        mark = next(mark for mark in CODECS if data.startswith(mark))
        try:
            body = data[len(mark) :].decode(CODECS[mark], "surrogateescape" if CODECS[mark] == "utf-8" else "strict")
        except UnicodeDecodeError:
            return None
        return None if "\0" in body else cls(body, mark)

    def encode(self) -> bytes:
        return self.mark + self.body.encode(CODECS[self.mark], "surrogateescape")

    def lines(self) -> list[str]:
        return _with_lf(self.body).removesuffix("\n").split("\n") if self.body else []

    def rewritten(self, content: str) -> "Text":
        """`content`, with this file's byte-order mark and line endings."""
        content = self._unmarked(content)
        if "\n" in self.body:
            content = _with_endings_of(self.body, _with_lf(content), _usual_ending(self.body))
        return replace(self, body=content)

    def edited(self, old: str, new: str) -> tuple["Text", int]:
        """This text with its one `old` replaced, and the number of the line where that began."""
        plain, old, new = _with_lf(self.body), _with_lf(self._unmarked(old)), self._unmarked(new)
        found = _only_place(plain, old)
        start, end = self._offset(plain, found), self._offset(plain, found + len(old))
        if "\n" in self.body:
            nearby = self.body[start : self.body.find("\n", end) + 1 or None]
            ending = _usual_ending(nearby if "\n" in nearby else self.body)
            new = _with_endings_of(self.body[start:end], _with_lf(new), ending)
        return replace(self, body=self.body[:start] + new + self.body[end:]), plain.count("\n", 0, found) + 1

    def _unmarked(self, given: str) -> str:
        return given.removeprefix(MARK) if self.mark else given

    def _offset(self, plain: str, offset: int) -> int:
        """Where an offset into `plain`, the body with LF endings, lies in the body."""
        column = offset - (plain.rfind("\n", 0, offset) + 1)
        from_that_line = self.body.split("\n", plain.count("\n", 0, offset))[-1]
        return len(self.body) - len(from_that_line) + column


def _with_lf(text: str) -> str:
    return text.replace("\r\n", "\n")


def _usual_ending(text: str) -> str:
    return "\r\n" if 2 * text.count("\r\n") > text.count("\n") else "\n"


def _with_endings_of(old: str, new: str, usual: str) -> str:
    """`new`, in which each line that `old` also has ends as it did there, and any other ends in `usual`."""
    if old.count(usual) == old.count("\n") and (usual == "\r\n" or "\r\n" not in old):
        return new.replace("\n", usual)
    before = deque((line.removesuffix("\r"), "\r\n" if line.endswith("\r") else "\n") for line in old.split("\n")[:-1])
    lines = deque(new.split("\n"))
    # The lines that both end with are paired first, or a blank one would take the ending of an earlier twin.
    tail = deque([lines.pop()])
    while lines and before and lines[-1] == before[-1][0]:
        tail.appendleft(lines.pop() + before.pop()[1])
    endings: defaultdict[str, deque[str]] = defaultdict(deque)
    for line, ending in before:
        endings[line].append(ending)
    in_place = [ending for _, ending in before] if len(lines) == len(before) else [usual] * len(lines)
    head = (
        line + (endings[line].popleft() if endings[line] else own) for line, own in zip(lines, in_place, strict=True)
    )
    return "".join((*head, *tail))


def _only_place(text: str, old: str) -> int:
    if not old:
        raise LocumError("bad_input", "`old` is empty. Give the text to replace, or use write_file for a whole file.")
    first = text.find(old)
    if first < 0:
        raise LocumError(
            "bad_input",
            "`old` does not occur in the file. Read it again and copy the text exactly, with its indentation, "
            "and without line numbers or any \ufffd, which stands for a byte that is not UTF-8.",
        )
    if (second := text.find(old, first + 1)) >= 0:
        one, other = (text.count("\n", 0, place) + 1 for place in (first, second))
        raise LocumError(
            "bad_input",
            f"`old` occurs {max(text.count(old), 2)} times, first at lines {one} and {other}. "
            "Add some of the text around it, so that it occurs exactly once.",
        )
    return first
