"""Setting one value in JSON with comments."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from locum.bridge.system import files
from locum.server.connect import jsonc

TEXT = st.text("ab/*\"'\\{}[],: \n", max_size=6)
VALUES = st.recursive(st.none() | st.integers() | TEXT, lambda each: st.lists(each) | st.dictionaries(TEXT, each))
GAPS = st.sampled_from(["", " ", "\n", '/* "}, */', "// ',{\n", "/*\n*/"])


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.dictionaries(TEXT, VALUES, max_size=3), st.data())
def test_putting_a_value_in_any_json_changes_only_that_value(table, data):
    key = data.draw(st.sampled_from([*table, "new"]))
    pieces = json.JSONEncoder().iterencode({"outer": table})
    text = "".join(piece + data.draw(GAPS) for piece in pieces)
    edited = jsonc.put(text, ["outer", key], {"x": ["y"]})
    assert files.parse(edited, ".json") == {"outer": table | {key: {"x": ["y"]}}}
    remaining = iter(edited)
    assert key in table or all(character in remaining for character in text)
