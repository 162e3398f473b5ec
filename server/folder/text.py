"""A text file's content, held so that every byte which a change does not touch can be put back."""

import codecs
from dataclasses import dataclass, replace

from locum.bridge.errors import LocumError
from locum.server.folder.line_endings import usual_ending, with_endings_of, with_lf

ENCODING_BY_BOM = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    b"": "utf-8",
}


@dataclass(frozen=True)
class Text:
    """The decoded content of a text file, and the byte-order mark that it began with."""

    body: str = ""
    bom: bytes = b""

    @classmethod
    def decode(cls, data: bytes) -> "Text | None":
        """The text in `data`, or None if the data is binary."""
        bom = next(bom for bom in ENCODING_BY_BOM if data.startswith(bom))
        encoding = ENCODING_BY_BOM[bom]
        errors = "surrogateescape" if encoding == "utf-8" else "strict"
        try:
            body = data.removeprefix(bom).decode(encoding, errors)
        except UnicodeDecodeError:
            return None
        if "\0" in body:
            return None
        return cls(body, bom)

    def encode(self) -> bytes:
        return self.bom + self.body.encode(ENCODING_BY_BOM[self.bom], "surrogateescape")

    def lines(self) -> list[str]:
        if not self.body:
            return []
        return with_lf(self.body).removesuffix("\n").split("\n")

    def rewritten(self, content: str) -> "Text":
        """`content`, with this file's byte-order mark and line endings."""
        content = self._without_bom(content)
        if "\n" in self.body:
            content = with_endings_of(self.body, content, usual_ending(self.body))
        return replace(self, body=content)

    def edited(self, old: str, new: str) -> tuple["Text", int]:
        """This text with its one `old` replaced, and the number of the line where `old` began."""
        lf_body = with_lf(self.body)
        old = with_lf(self._without_bom(old))
        new = self._without_bom(new)
        found = _find_once(lf_body, old)
        start = self._body_offset(lf_body, found)
        end = self._body_offset(lf_body, found + len(old))
        if "\n" in self.body:
            new = with_endings_of(self.body[start:end], new, self._ending_near(start, end))
        body = self.body[:start] + new + self.body[end:]
        return replace(self, body=body), _line_number(lf_body, found)

    def _without_bom(self, text: str) -> str:
        """`text` without a leading byte-order mark, if this file has one already."""
        return text.removeprefix("\ufeff") if self.bom else text

    def _body_offset(self, lf_body: str, offset: int) -> int:
        """Where an offset into `lf_body`, the body with LF endings, lies in the body itself."""
        column = offset - (lf_body.rfind("\n", 0, offset) + 1)
        lines_above = lf_body.count("\n", 0, offset)
        from_that_line = self.body.split("\n", lines_above)[-1]
        return len(self.body) - len(from_that_line) + column

    def _ending_near(self, start: int, end: int) -> str:
        """The usual ending of the lines that a span touches, or of the whole file if those have none."""
        rest_of_line, newline, _ = self.body[end:].partition("\n")
        touched = self.body[start:end] + rest_of_line + newline
        return usual_ending(touched if "\n" in touched else self.body)


def _line_number(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def _find_once(text: str, old: str) -> int:
    """The offset of `old`, which must occur exactly once."""
    if not old:
        raise LocumError(
            "bad_input", "`old` is empty.", "Give the text to replace, or use write_file for a whole file."
        )
    first = text.find(old)
    if first < 0:
        raise LocumError(
            "bad_input",
            cause="`old` does not occur in the file.",
            advice="Read it again and copy the text exactly, with its indentation, "
            "and without line numbers or any \ufffd, which stands for a byte that is not UTF-8.",
        )
    second = text.find(old, first + 1)
    if second >= 0:
        count = max(text.count(old), 2)  # str.count skips occurrences that overlap.
        lines = f"{_line_number(text, first)} and {_line_number(text, second)}"
        raise LocumError(
            "bad_input",
            cause=f"`old` occurs {count} times, first at lines {lines}.",
            advice="Add some of the text around it, so that it occurs exactly once.",
        )
    return first
