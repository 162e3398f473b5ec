"""A text file's content, held so that every byte which a change does not touch can be put back."""

import codecs
import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from locum.server.folder.content.line_endings import CRLF, usual_ending, with_endings_of, with_lf

ENCODING_BY_BOM = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    b"": "utf-8",
}
# Decoding keeps each byte that is not UTF-8 as one of these.
UNDECODED_BYTE = re.compile("[\udc80-\udcff]")


def bom_of(data: bytes) -> bytes:
    """The byte-order mark that `data` begins with, which is empty if there is none."""
    return next(bom for bom in ENCODING_BY_BOM if data.startswith(bom))


@dataclass(frozen=True)
class Text:
    """The decoded content of a text file, and the byte-order mark that it began with."""

    body: str = ""
    bom: bytes = b""

    @classmethod
    def decode(cls, data: bytes) -> "Text | None":
        """The text in `data`, or None if the data is binary."""
        bom = bom_of(data)
        encoding = ENCODING_BY_BOM[bom]
        errors = "surrogateescape" if encoding == "utf-8" else "strict"
        try:
            body = data.removeprefix(bom).decode(encoding, errors)
        except UnicodeDecodeError:
            return None
        if "\0" in body:
            return None
        return cls(body, bom)

    @property
    def is_utf8(self) -> bool:
        """False if some bytes could not be decoded, as in a file that was saved in a legacy encoding."""
        return self.body.isascii() or not UNDECODED_BYTE.search(self.body)

    def encode(self) -> bytes:
        return self.bom + self.body.encode(ENCODING_BY_BOM[self.bom], "surrogateescape")

    def lines(self) -> list[str]:
        if not self.body:
            return []
        return with_lf(self.body).removesuffix("\n").split("\n")

    def rewritten(self, content: str) -> "Text":
        """`content`, with this file's byte-order mark and line endings."""
        content = self.without_bom(content)
        if "\n" in self.body:
            content = with_endings_of(self.body, content, self._usual_ending)
        return replace(self, body=content)

    def replaced(self, offsets: Sequence[int], length: int, new: str) -> "Text":
        """This text with `new` in place of `length` characters at each offset. Both count a CRLF as one character."""
        crlf_offsets = [found.start() - earlier for earlier, found in enumerate(re.finditer(CRLF, self.body))]
        takes_endings = "\n" in new and "\n" in self.body
        pieces = []
        end = 0
        for offset in offsets:
            start = offset + bisect_left(crlf_offsets, offset)
            pieces.append(self.body[end:start])
            end = offset + length + bisect_left(crlf_offsets, offset + length)
            if takes_endings:
                pieces.append(with_endings_of(self.body[start:end], new, self._ending_near(start, end)))
            else:
                pieces.append(new)
        pieces.append(self.body[end:])
        return replace(self, body="".join(pieces))

    def without_bom(self, text: str) -> str:
        """`text` without a leading byte-order mark, if this file has one already."""
        return text.removeprefix("\ufeff") if self.bom else text

    def _ending_near(self, start: int, end: int) -> str:
        """The usual ending of the lines that a span touches, or of the whole file if those have none."""
        line_end = self.body.find("\n", end)
        touched = self.body[start : max(end, line_end + 1)]
        return usual_ending(touched) if "\n" in touched else self._usual_ending

    @cached_property
    def _usual_ending(self) -> str:
        return usual_ending(self.body)
