"""Seeded property tests of framing, paging and style expansion."""

import json

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from locum.bridge.acp.jsonrpc import messages
from locum.bridge.style.template import Expander, pick
from locum.server.cli.output import escape_controls
from locum.server.core.prompt import compose
from locum.server.tools.paging import MAX_LINES, page_of

documents = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner, max_size=3),
    max_leaves=10,
)
tricky = st.lists(st.sampled_from(["{dir}", "{kept}", "${HOME}", "~", "\\1", '"', ",", "x"]), min_size=1).map("".join)


@given(
    st.lists(documents.map(lambda value: {"params": value}), max_size=5),
    st.sampled_from([b"\n", b"\r\n", b"\nnoise \xff\n", b"\n\n"]),
    st.integers(1, 40),
)
def test_messages_survive_any_split_and_any_noise_between_them(sent, between, size):
    wire = between.join(json.dumps(message, ensure_ascii=False).encode() for message in sent)

    async def receive():
        writer, reader = anyio.create_memory_object_stream(len(wire) + 1)
        with writer:
            for start in range(0, len(wire), size):
                writer.send_nowait(wire[start : start + size])
        with reader:
            return [message async for message in messages(reader)]

    assert anyio.run(receive) == sent


@given(st.text() | st.integers(0, 5000).map("é\n".__mul__), st.integers(4, 40) | st.just(18_000))
def test_pages_are_bounded_and_join_to_the_text(text, most):
    pages = [page_of(text.encode(), 0, most)]
    while pages[-1].next_offset:
        pages.append(page_of(text.encode(), pages[-1].next_offset, most))
    assert "".join(page.text for page in pages) == text
    assert all(len(page.text.encode()) <= most and page.text.count("\n") <= MAX_LINES for page in pages)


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


@given(st.lists(st.text(min_size=1), max_size=2), st.text(min_size=1))
def test_a_prompt_arrives_as_typed_behind_a_word(preface, prompt):
    text = compose(preface, prompt)
    assert text.endswith(prompt)
    assert text[0].isalnum()


@given(st.text(st.characters(max_codepoint=0xFF)))
def test_printed_text_holds_no_control_code(text):
    assert all(
        character in "\t\n" or not (character < " " or "\x7f" <= character < "\xa0")
        for character in escape_controls(text)
    )
