"""What a model is shown of another server's tools is what the API of every model accepts."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from locum.bridge.agents.config import McpServerConfig
from locum.server.relay.offer import MAX_TOOLS, Offer
from locum.server.relay.schemas import simplify

TEXT = {"type": "string"}
NUMBER = {"type": "number"}


def offer_of(*tools, server="docs"):
    offer = Offer()
    listing = [{"name": "find", "annotations": {"readOnlyHint": True}} | tool for tool in tools]
    offer.add_server(server, McpServerConfig(command=["server"]), listing, reserved=["read_file"])
    return offer


@pytest.mark.parametrize(
    ("given_schema", "shown"),
    [
        ({"anyOf": [TEXT, {"type": "null"}], "description": "Why"}, TEXT | {"description": "Why"}),
        ({"type": ["string", "null"]}, TEXT),
        ({"type": ["string", "number"], "description": "Why"}, {"anyOf": [TEXT, NUMBER], "description": "Why"}),
        ({"$ref": "#/$defs/a~1b", "description": "Why"}, TEXT | {"description": "Why"}),
        ({"const": "x"}, TEXT | {"enum": ["x"]}),
        ({"type": "number", "enum": [1, 2]}, NUMBER | {"description": "(one of: [1, 2])"}),
        (TEXT | {"format": "uri", "default": ""}, TEXT | {"description": '(default: "") (format: "uri")'}),
        ({"type": "array"}, {"type": "array", "items": {}}),
        ({"type": "array", "items": [NUMBER, NUMBER]}, {"type": "array", "items": NUMBER}),
        ({"$ref": "#"}, {"type": "object", "properties": {}}),
        (
            {"allOf": [{"properties": {"a": TEXT}, "required": ["a", "gone"]}, {"properties": {"type": NUMBER}}]},
            {"type": "object", "properties": {"a": TEXT, "type": NUMBER}, "required": ["a"]},
        ),
    ],
)
def test_an_argument_keeps_its_meaning_in_plain_keywords(given_schema, shown):
    schema = {"$schema": "http://json-schema.org/draft-07/schema#", "$defs": {"a/b": TEXT}}
    assert simplify(schema | {"properties": {"x": given_schema}}) == {"type": "object", "properties": {"x": shown}}


def test_a_union_at_the_top_becomes_one_object_that_requires_only_what_all_do():
    by_id = {"properties": {"id": NUMBER}, "required": ["id"]}
    by_name = {"properties": {"name": TEXT}, "required": ["name"]}
    schema = simplify({"properties": {"site": TEXT}, "required": ["site"], "oneOf": [by_id, by_name]})
    assert schema == {"type": "object", "properties": {"site": TEXT, "id": NUMBER, "name": TEXT}, "required": ["site"]}


def doubling(levels):
    definitions = {str(level): {"items": [{"$ref": f"#/$defs/{level + 1}"}, TEXT]} for level in range(levels)}
    for each in definitions.values():
        each["properties"] = dict.fromkeys("ab", each["items"][0])
    return {"$defs": definitions | {str(levels): TEXT}, "properties": {"x": {"$ref": "#/$defs/0"}}}


@pytest.mark.parametrize(
    ("schema", "why"),
    [
        ({"type": "array"}, "its arguments are not an object"),
        ({"properties": {"x": {"$ref": "other.json"}}}, "refers to another document"),
        ({"properties": {"x": {"$ref": "#/$defs/gone"}}}, "refers to a part that it lacks"),
        ({"properties": {"x": {"properties": {"a b": TEXT}}}}, "has a name that models reject"),
        ({"properties": {"x": TEXT | {"description": "long " * 5000}}}, "too large"),
        (doubling(25), "too large"),
    ],
)
def test_a_tool_that_cannot_be_made_acceptable_is_left_out_with_a_note(schema, why):
    offer = offer_of({"inputSchema": schema}, {"name": "good"})
    assert list(offer.tools) == ["docs_good"]
    [note] = offer.notes
    assert "docs: find (" in note
    assert why in note


def test_no_relayed_tool_takes_the_name_of_one_of_ours():
    [name] = offer_of({"name": "file"}, server="read").tools
    assert re.fullmatch("read_file_[0-9a-f]{6}", name)


def test_tools_past_the_limit_are_left_out_with_a_note():
    offer = offer_of(*({"name": f"tool{number}"} for number in range(MAX_TOOLS + 15)))
    assert len(offer.tools) == MAX_TOOLS
    assert "and 5 more (an agent gets at most" in offer.notes[0]


@given(st.lists(st.text("a.-_/é", max_size=3) | st.text(min_size=40), unique=True, max_size=12))
def test_any_names_become_acceptable_and_stay_apart(names):
    tools = offer_of(*({"name": name} for name in names)).tools
    assert [tool.own_name for tool in tools.values()] == names
    assert len({name.replace("-", "_") for name in tools}) == len(names)
    assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", f"mcp__locum_caller__{name}") for name in tools)


KEYWORDS = "type properties required items prefixItems anyOf oneOf allOf $ref enum const description default x"
VALUES = st.recursive(
    st.sampled_from([None, True, 1, "", "x", "object", "array", "string", "null", "#", "#/properties/x"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYWORDS.split()), inner, max_size=4),
)


def check_plain(schema):
    assert set(schema) <= {"type", "properties", "required", "items", "anyOf", "enum", "description"}
    assert set(schema.get("required", [])) <= set(schema.get("properties", {}))
    assert ("items" in schema) == (schema.get("type") == "array")
    for inner in [*schema.get("properties", {}).values(), *schema.get("anyOf", [])]:
        check_plain(inner)


@given(VALUES, st.booleans())
def test_any_schema_becomes_a_valid_and_plain_one_or_is_noted(value, is_inside):
    offer = offer_of({"inputSchema": {"properties": {"x": value}} if is_inside else value})
    assert len(offer.tools) + len(offer.notes) == 1
    for tool in offer.tools.values():
        Draft202012Validator.check_schema(tool.schema)
        assert tool.schema["type"] == "object"
        check_plain(tool.schema)
