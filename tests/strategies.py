"""Hypothesis strategies that several test files use."""

from hypothesis import strategies as st

# Any small JSON value. Its objects have few key names, so that two documents often share one.
documents = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner, max_size=3),
    max_leaves=10,
)
