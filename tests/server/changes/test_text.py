"""Changing a text file's content without touching its other bytes."""

import codecs

from hypothesis import given, settings
from hypothesis import strategies as st

from locum.server.changes.edits import matching
from locum.server.folder.content.line_endings import with_lf
from locum.server.folder.content.text import Text

BYTES = st.lists(st.sampled_from([b"a", b"\n", b"\r\n", b"\r", b"\xff", b"\xc3", b"\xc3\xa9", b"\x0c"])).map(b"".join)
LINES = st.lists(st.sampled_from(["a", "\xe9", "\n", "\r\n"])).map("".join)


def edited(text, old, new):
    old = with_lf(old)
    return text.replaced(matching.find(with_lf(text.body), old, every=True), len(old), new)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.sampled_from([b"", codecs.BOM_UTF8]), BYTES, LINES, LINES, BYTES)
def test_an_edit_keeps_every_byte_around_it(mark, head, old, new, tail):
    old = f"<{old}>"
    new = f"({new})"
    before = Text.decode(mark + b" " + head + old.encode() + tail)
    after = edited(before, old, new).encode()
    start = after.index(b"(")
    end = after.index(b")") + 1
    assert after[:start] == mark + b" " + head
    assert after[end:] == tail
    assert after[start:end].decode().replace("\r\n", "\n") == new.replace("\r\n", "\n")


@settings(derandomize=True, max_examples=300, deadline=None)
@given(LINES, LINES)
def test_lines_that_are_only_quoted_for_context_keep_their_endings(head, tail):
    before = f"<{head}old{tail}>"
    after = f"<{head}new{tail}>"
    assert edited(Text(before), before, with_lf(after)) == Text(after)


@given(st.lists(LINES, min_size=2), LINES)
def test_replacing_every_occurrence_keeps_all_that_lies_between(pieces, inside):
    old = f"<{inside}>"
    assert edited(Text(old.join(pieces)), old, "new") == Text("new".join(pieces))


@settings(derandomize=True, max_examples=300, deadline=None)
@given(LINES, LINES)
def test_lines_that_a_rewrite_repeats_keep_their_endings(head, tail):
    before = f"<{head}old{tail}>"
    after = f"<{head}new{tail}>"
    assert Text(before).rewritten(after.replace("\r\n", "\n")) == Text(after)
