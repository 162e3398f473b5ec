"""`locum models`."""

import pytest

pytestmark = pytest.mark.anyio


async def test_an_agents_models_are_listed(user):
    assert "small\tSmall\tdefault" in (await user.run("models", "fake")).stdout


async def test_with_no_agent_named_the_agents_are_listed(user):
    assert {"name": "fake", "ready": True, "state": "ready"} in (await user.json("models"))["agents"]
