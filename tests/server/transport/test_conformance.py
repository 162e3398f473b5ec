"""The scenarios of the official MCP conformance suite that apply to a server with tools only."""

import re

import anyio
import pinned
import pytest
from harness import TOKEN

pytestmark = pytest.mark.anyio

SCENARIOS = ["server-initialize", "ping", "tools-list", "server-sse-multiple-streams", "dns-rebinding-protection"]
# The suite has no option for a header, so Node adds this one to each request. Host and Origin stay as they are.
WITH_TOKEN = f"""
require("node:diagnostics_channel").subscribe("undici:request:create", ({{ request }}) => {{
  request.addHeader("authorization", "Bearer {TOKEN}");
}});
"""


@pytest.fixture
def conformance(user, agent_bins, tmp_path):
    async def run(scenario, preload):
        (tmp_path / "preload.cjs").write_text(preload)
        node = [agent_bins["node"] / "node", "--require", tmp_path / "preload.cjs"]
        async with user.listening() as (_, url):
            command = [*node, pinned.CONFORMANCE_BIN, "server", "--url", url, "--scenario", scenario]
            return await anyio.run_process(command, env=user.env, cwd=tmp_path, check=False)

    return run


@pytest.mark.parametrize("scenario", SCENARIOS)
async def test_the_server_passes(conformance, scenario):
    done = await conformance(scenario, WITH_TOKEN)
    assert done.returncode == 0, done.stdout.decode() + done.stderr.decode()
    assert re.search(r"Passed: ([1-9]\d*)/\1, 0 failed, 0 warnings", done.stdout.decode()), done.stdout.decode()


async def test_the_suite_fails_without_the_token(conformance):
    done = await conformance("server-initialize", "")
    assert done.returncode == 1
    assert "invalid_token" in done.stdout.decode()
