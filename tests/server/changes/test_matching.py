"""What an edit is told when its `old` nearly occurs."""

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from locum.bridge.errors import LocumError
from locum.server.changes.edits.matching import find

SNIPPETS = st.text("ab \t\n'\"\u00a0\u200b\u2019", max_size=12)


def refusal(text, old):
    with pytest.raises(LocumError) as caught:
        find(text, old, every=False)
    return caught.value


@pytest.mark.parametrize(
    ("text", "old", "expected"),
    [
        ("\n" * 40 + "due in\u00a0June", "due in June", "line 41 has U+00A0 NO-BREAK SPACE where `old` has a space"),
        ("if a:\n\tgo()\n", "if a:\n    go()", "line 2 has a tab where `old` has 4 spaces"),
        ("if a:\n  go()\n", "    go()", "line 2 has 2 spaces where `old` has 4 spaces"),
        ("one \ntwo\n", "one\ntwo", "line 1 has a space and a line break where `old` has a line break"),
        ("x\nit\u2019s", "it's", 'line 2 has U+2019 RIGHT SINGLE QUOTATION MARK where `old` has "\'"'),
        ("say('a')", 'say("a")', "line 1 has \"'\" where `old` has '\"'"),
        ("a\u200bb", "ab", "line 1 has U+200B ZERO WIDTH SPACE where `old` has nothing"),
        ("last", "last\n", "line 1 has nothing where `old` has a line break"),
        ("def area(r):\n    return 3 * r\n", "def area(r):\n    return 4 * r", "line 2 has '3' where `old` has '4'"),
        ("one\ntwo\n", "1\tone\n2\ttwo", "has line numbers in it"),
    ],
)
def test_a_near_miss_names_the_line_and_the_difference(text, old, expected):
    assert expected in refusal(text, old).cause


def test_a_near_miss_shows_the_line_apart_from_the_advice():
    assert refusal("first\ndue in\u00a0June\nlast", "in June").output == "due in\u00a0June"


def test_text_that_is_nowhere_near_gets_no_guess():
    assert refusal("one two three", "something else").cause == "`old` does not occur in the file."


@given(SNIPPETS, SNIPPETS)
def test_a_difference_that_is_named_is_a_real_one(text, old):
    assume(old not in text)
    _, _, difference = refusal(text, old).cause.partition(" has ")
    in_file, _, in_old = difference.removesuffix(".").partition(" where `old` has ")
    assert not difference or in_file != in_old or in_file.count(" and ") == 3
