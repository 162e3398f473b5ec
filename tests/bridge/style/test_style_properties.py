"""What holds of the style check and of expansion, whatever the input."""

import json
import os
import string

from hypothesis import assume, given, settings
from hypothesis import strategies as st

from locum.bridge.style.check import LAUNCH_PLACEHOLDERS, leaves_directory, style_faults
from locum.bridge.style.schema import Style
from locum.bridge.style.template import DIRECTIVES, Expander

seeded = settings(derandomize=True, deadline=None, database=None)

words = st.text(string.ascii_letters, min_size=1, max_size=8)
fragments = st.sampled_from(["{dir}", "{kept}", "{x}", "${A}", "env:A", "(", "(a)", "(b)?", "*", "a", "{", "}"])
texts = st.lists(fragments, max_size=3).map("".join)
templates = st.recursive(
    st.none() | st.integers() | texts,
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from([*DIRECTIVES, "a", "$$keys"]), inner, max_size=3)
    ),
    max_leaves=6,
)


@st.composite
def typos(draw, names):
    """One of `names` with a letter added, dropped or swapped with the next."""
    name = draw(st.sampled_from(names))
    at = draw(st.integers(0, len(name) - 2))
    added = name[:at] + draw(st.sampled_from(string.ascii_lowercase)) + name[at:]
    dropped = name[:at] + name[at + 1 :]
    swapped = name[:at] + name[at + 1] + name[at] + name[at + 2 :]
    typo = draw(st.sampled_from([added, dropped, swapped]))
    assume(typo not in names)
    return typo


def faults_of(**acp):
    return "; ".join(map(str, style_faults(Style.model_validate({"acp": {"command": "mine"} | acp}))))


@seeded
@given(typos(["from", "keys", "paths", "list"]))
def test_any_typo_in_a_directive_is_named(typo):
    assert f"unknown directive ${typo}" in faults_of(files={"a": {f"${typo}": ["a"]}})


@seeded
@given(typos(LAUNCH_PLACEHOLDERS))
def test_any_typo_in_a_placeholder_is_named_even_in_a_script(typo):
    assert f"unknown placeholder {{{typo}}}" in faults_of(files={"a.sh": f"cd {{{typo}}}"})


@seeded
@given(words | st.sampled_from([*LAUNCH_PLACEHOLDERS, "keys", "from"]))
def test_escaped_text_passes_the_check_and_arrives_as_meant(word):
    template = {f"$${word}": f"{{literal:{word}}} ${{literal:{word}}}"}
    assert faults_of(meta=template) == ""
    assert Expander({word: "set"}, {word: "set"}).expand(template) == {f"${word}": f"{{{word}}} ${{{word}}}"}


@seeded
@given(templates)
def test_a_template_that_passes_the_check_expands_with_no_placeholder_left(template):
    assume(not faults_of(meta={"a": template}))
    expander = Expander({"A": '{"a": 1}'}, {"dir": "/nonexistent", "kept": ["one"]})
    assert "{dir}" not in json.dumps(expander.expand(template))


@seeded
@given(st.lists(st.sampled_from(["a", "..", ".", "", "..a"]), min_size=1, max_size=5).map("/".join))
def test_a_name_is_accepted_exactly_when_it_lies_beneath_the_directory(name):
    is_beneath = os.path.normpath(os.path.join("/one/two", name)).startswith("/one/two/")
    assert leaves_directory(name) != is_beneath
