"""Composing the text that an agent is sent."""

from hypothesis import given
from hypothesis import strategies as st

from locum.server.core.prompt import compose


@given(st.lists(st.text(min_size=1), max_size=2), st.text(min_size=1))
def test_a_prompt_arrives_as_typed_behind_a_word(preface, prompt):
    text = compose(preface, prompt)
    assert text.endswith(prompt)
    assert text[0].isalnum()
