"""`locum schema`."""

import json
import tomllib

import pytest
from harness import TESTS
from jsonschema import Draft202012Validator

from locum.bridge.style import loader

pytestmark = pytest.mark.anyio
STYLE_FILES = [TESTS / "fake.json", *(loader.BUILT_IN / f"{name}.json" for name in loader.built_in())]


@pytest.fixture(scope="module")
async def config_schema(shared_user):
    return Draft202012Validator(await shared_user.json("schema", "config"))


@pytest.fixture(scope="module")
async def style_schema(shared_user):
    return Draft202012Validator(await shared_user.json("schema", "style"))


@pytest.mark.parametrize("path", STYLE_FILES, ids=lambda path: path.name)
async def test_the_style_schema_accepts_a_good_style(style_schema, path):
    style_schema.validate(json.loads(path.read_text()))


@pytest.mark.parametrize(
    ("style", "valid"), [({"extends": {"style": "codex"}}, True), ({"acp": {"args": []}}, False), ({}, False)]
)
async def test_only_a_style_that_extends_another_may_leave_out_its_command(style_schema, style, valid):
    assert style_schema.is_valid(style) is valid


async def test_the_config_schema_accepts_a_good_config(config_schema, user):
    config_schema.validate(tomllib.loads(user.config.read_text()))


@pytest.mark.parametrize(
    ("agents", "valid"),
    [
        ({"claude": {"builtin_tools": {"only": ["Read"]}}}, True),
        ({"claude": {"builtin_tools": {"disable": "*"}}}, True),
        ({"claude": {"builtin_tools": {"only": ["view"]}}}, False),
        ({"mine": {"style": "copilot", "builtin_tools": {"only": ["view"]}}}, True),
        ({"mine": {"style": "copilot", "builtin_tools": {"only": ["Read"]}}}, False),
    ],
)
async def test_the_config_schema_knows_each_agents_tools(config_schema, agents, valid):
    assert config_schema.is_valid({"agents": agents}) is valid
