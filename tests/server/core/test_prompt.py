"""Composing the text that an agent is sent."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from locum.server.core.prompt import MAX_HISTORY_CHARACTERS, compose, history
from locum.server.store.records import Exchange


@given(st.lists(st.text(min_size=1), max_size=2), st.text(min_size=1))
def test_a_prompt_arrives_as_typed_behind_a_word(preface, prompt):
    text = compose(preface, prompt)
    assert text.endswith(prompt)
    assert text[0].isalnum()


@pytest.mark.parametrize(("length", "is_cut"), [(10, False), (MAX_HISTORY_CHARACTERS, True)])
def test_the_agent_and_the_caller_are_told_if_the_history_is_cut(length, is_cut):
    told = history([Exchange(prompt="Go.", steps=[], answer="x" * length, outcome=None)])
    assert told.text.endswith("x" * length)
    assert ("left out" in told.text) == is_cut
    assert ("200,000" in told.note) == is_cut
