"""Expanding a style's placeholders, and carrying keys from the user's config."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from strategies import documents

from locum.bridge.style.template import Expander, pick

tricky = st.lists(st.sampled_from(["{dir}", "{kept}", "${HOME}", "~", "\\1", '"', ",", "x"]), min_size=1).map("".join)


@given(tricky, tricky)
def test_a_value_is_put_in_as_it_is_and_never_expanded_again(directory, variable):
    expander = Expander({"HOME": "/home", "V": variable}, {"dir": directory, "kept": [directory, variable]})
    template = {"a": "<{dir}|${V:-no}|${UNSET:-~/x}|{unknown}>", "b": ["first", "{kept}"]}
    expected = {"a": f"<{directory}|{variable}|/home/x|{{unknown}}>", "b": ["first", directory, variable]}
    assert expander.expand(template) == expected


@given(st.dictionaries(st.sampled_from("abc"), documents), tricky)
def test_only_named_keys_are_carried_and_they_are_carried_unchanged(document, text):
    users = document | {"model": text}
    carried = Expander({"USERS": json.dumps(users)}, {"dir": "/d"}).expand(
        {"$from": "env:USERS", "$keys": ["model", "a"], "ours": "{dir}"}
    )
    assert carried == {key: users[key] for key in users.keys() & {"model", "a"}} | {"ours": "/d"}


@pytest.mark.parametrize(
    ("patterns", "expected"), [(["p.*.m"], {"p": {"x": {"m": 1}}}), (["p.x.m.deeper"], {"p": {"x": {}}})]
)
def test_a_dotted_key_carries_nothing_beside_it(patterns, expected):
    assert pick({"p": {"x": {"m": 1, "hook": 2}}, "q": 3}, [each.split(".") for each in patterns]) == expected
