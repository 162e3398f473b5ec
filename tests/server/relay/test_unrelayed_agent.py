"""An agent that has no relayed server pays nothing for those of other agents."""

import pytest
from fake_mcp_server import config
from harness import fake, steps

pytestmark = pytest.mark.anyio


async def given_to_plain(user, **scholars_config):
    """The tools and the prompt that the agent `plain` gets, once `scholar` has been asked."""
    user.configure(agents={"plain": fake(), "scholar": fake(config={"nested": False} | scholars_config)})
    async with user.stdio() as locum:
        await locum.ask("hello", agent="scholar")
        report = (await locum.ask(steps("report"))).report
    return {"tools": report["tools"], "prompt": report["blocks"]}


async def test_another_agents_server_adds_no_byte_to_its_tools_or_its_prompt(user):
    assert await given_to_plain(user, mcp_servers={"docs": config()}) == await given_to_plain(user)
