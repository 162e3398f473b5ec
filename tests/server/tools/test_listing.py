"""The list of tools that a caller is given."""

import json
from types import SimpleNamespace

import jsonschema
import pytest
from harness import fake

pytestmark = pytest.mark.anyio
AGENTS = [f"agent-no-{n}" for n in range(8)]


@pytest.fixture(scope="module")
async def listing(new_user, connect_as):
    """The longest list that a user is likely to have, and the processes that listing it started."""
    user = new_user()
    user.configure(agents={name: fake() for name in AGENTS}, allow="shell")
    async with connect_as(user) as locum:
        return SimpleNamespace(tools=await locum.tools(), started=locum.descendants())


async def test_listing_the_tools_starts_no_agent(listing):
    assert not listing.started


async def test_a_caller_that_may_edit_has_six_tools(listing):
    assert list(listing.tools) == ["ask_agent", "get_answer", "stop_agent", "list_models", "set_model", "apply_changes"]


async def test_the_tool_list_is_small(listing):
    listed = [tool.model_dump(by_alias=True, exclude_none=True) for tool in listing.tools.values()]
    assert len(json.dumps({"tools": listed})) < 3400


async def test_no_tool_has_an_output_schema(listing):
    for tool in listing.tools.values():
        assert tool.output_schema is None


async def test_every_input_schema_is_valid_and_flat(listing):
    for tool in listing.tools.values():
        jsonschema.Draft202012Validator.check_schema(tool.input_schema)
        for field in tool.input_schema["properties"].values():
            if field["type"] not in ("string", "number", "integer", "boolean"):
                assert field["items"] == {"type": "string"}


async def test_ask_agent_names_the_agents(listing):
    assert listing.tools["ask_agent"].input_schema["properties"]["agent"]["enum"] == AGENTS


@pytest.mark.parametrize(
    ("settings", "read_only"),
    [({}, True), ({"allow": "edit"}, False), ({"agents": {"fake": fake(isolate=False)}}, False)],
)
async def test_ask_agent_is_read_only_exactly_when_nothing_can_change(user, settings, read_only):
    user.configure(**settings)
    async with user.stdio() as locum:
        assert (await locum.tools())["ask_agent"].annotations.read_only_hint is read_only
