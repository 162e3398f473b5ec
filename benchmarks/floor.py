"""Measures what each agent's own process needs, with a bare ACP client, and Locum's distance from that.

The bare client starts the agent with the command, environment and private files that Locum would give it, and sets
up each session as Locum would. It only writes and reads lines of JSON. It offers no MCP server, so the agent has no
tools to list or to send. For a new conversation it opens the session ahead, as Locum does, and times only the prompt.
So nothing that drives the agent over ACP can be faster. Every follow-up goes to a session that is still open. The two
take turns, asks are 2 s apart, and each figure is a median.

Memory is that of the agent's processes for the bare client, and of the server with all beneath it for Locum. PSS
counts a program that runs several times once, and needs Linux.
"""

import asyncio
import json
import secrets
import statistics
import subprocess
import sys
from collections import defaultdict
from contextlib import asynccontextmanager

import anyio
import psutil
from common import (
    Report,
    agent_of,
    at_once,
    checked,
    flags,
    pinned,
    positive,
    pss,
    real_user,
    require,
    rss,
    sampling,
    timed,
)

from locum.bridge.agents.configured import configured_agents
from locum.bridge.agents.launch import plan
from locum.bridge.agents.model_catalog import write_catalog
from locum.bridge.agents.registry import AgentRegistry
from locum.bridge.progress import Progress
from locum.bridge.system.cache import Cache
from locum.server.audit.mock_model.script import say

GAP_SECONDS = 2
BURST = 8
FIGURES = {
    "first": "First ask, ms",
    "new": "New conversation, ms",
    "follow": "Follow-up, ms",
    "burst": f"{BURST} at once, ms",
    "cpu": f"{BURST} at once, ms of CPU in Locum's server",
    "held": "One idle conversation and a spare, MB of PSS",
    "peak": f"{BURST} at once, peak MB of RSS",
}


class BareClient:
    """JSON-RPC to one agent process."""

    def __init__(self, process, launch):
        self.process = process
        self.launch = launch
        self.responses = {}
        self.said = defaultdict(str)
        self.spare = None

    async def read(self):
        async for line in self.process.stdout:
            message = json.loads(line)
            if "method" not in message:
                self.responses.pop(message["id"]).set_result(message)
            elif message["params"].get("update", {}).get("sessionUpdate") == "agent_message_chunk":
                self.said[message["params"]["sessionId"]] += message["params"]["update"]["content"]["text"]

    async def call(self, method, **params):
        request_id = secrets.token_hex(4)
        self.responses[request_id] = waiting = asyncio.get_running_loop().create_future()
        request = {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}
        self.process.stdin.write(json.dumps(request).encode() + b"\n")
        response = await waiting
        require("result" in response, response)
        return response["result"]

    async def open(self):
        """A session, set up as the style says. That spares it hidden work, such as a request for a title."""
        layer = self.launch.layer
        opened = await self.call("session/new", cwd=str(self.launch.private_cwd), mcpServers=[], _meta=layer.meta)
        session = opened["sessionId"]
        for method, params in layer.requests.items():
            await self.call(method, sessionId=session, **params)
        for option, value in layer.options.items():
            await self.call("session/set_config_option", sessionId=session, configId=option, value=value)
        return session

    async def open_ahead(self):
        self.spare = self.spare or await self.open()

    def processes(self):
        return tree(psutil.Process(self.process.pid))

    def server_cpu(self):
        return 0

    async def ask(self, session=None):
        if not session:
            session, self.spare = self.spare, None
        session = session or await self.open()
        mark = secrets.token_hex(4)
        await self.call("session/prompt", sessionId=session, prompt=[{"type": "text", "text": say(mark)}])
        require(mark in self.said[session], self.said[session])
        return session


class ThroughLocum:
    """The same calls, to a server."""

    def __init__(self, locum):
        self.locum = locum

    async def open_ahead(self):
        """Locum does that by itself."""

    def processes(self):
        return tree(self.locum.process)

    def server_cpu(self):
        return sum(self.locum.process.cpu_times()[:2])

    async def ask(self, conversation=None):
        mark = secrets.token_hex(4)
        return checked(await self.locum.ask(say(mark), conversation=conversation), mark).conversation


def tree(process):
    return [process, *process.children(recursive=True)]


async def launch_of(user, style):
    cache = Cache(user.home.parent / "cache")
    registry = AgentRegistry(configured_agents({}, None, user.home), user.env, cache, None)
    agent = await registry.resolve(registry.named(agent_of(style)), Progress())
    launch = plan(agent, None, "none", user.state)
    launch.write_files()
    await write_catalog(launch, cache, 60)
    return launch


@asynccontextmanager
async def bare(launch):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "limit": 2**24}
    process = await asyncio.create_subprocess_exec(*launch.argv, env=launch.env, cwd=launch.private_cwd, **pipes)
    client = BareClient(process, launch)
    reading = asyncio.create_task(client.read())
    try:
        await client.call("initialize", protocolVersion=1, clientCapabilities=launch.agent.style.acp.capabilities)
        yield client
    finally:
        reading.cancel()
        process.stdin.close()
        process.terminate()
        await process.wait()


async def sample(client, samples, *, started):
    """`started` is when the agent's start began, if that is before the first ask."""

    async def time(figure, work):
        seconds, _ = await timed(work)
        samples[figure].append(seconds * 1000)

    async def rest():
        await client.open_ahead()
        await anyio.sleep(GAP_SECONDS)

    await client.ask()
    samples["first"].append((anyio.current_time() - started) * 1000)
    await rest()
    samples["held"].append(pss(client.processes()))
    cpu_before = client.server_cpu()
    async with sampling(lambda: rss(client.processes()), every=0.1) as sizes:
        await time("burst", at_once(client.ask, BURST))
    samples["cpu"].append((client.server_cpu() - cpu_before) * 1000)
    samples["peak"].append(max(sizes))
    # Follow-ups come first, as Locum may close a conversation that has had none once a newer one has answered.
    latest = await client.ask()
    for figure, conversation in [("follow", latest)] * 2 + [("new", None)] * 2:
        await rest()
        await time(figure, client.ask(conversation))


async def compare(style, runs):
    floor, ours = defaultdict(list), defaultdict(list)
    async with real_user(style) as (user, _):
        await user.run("ask", "Warm the caches.")
        launch = await launch_of(user, style)
        for _ in range(runs):
            started = anyio.current_time()
            async with bare(launch) as client:
                await sample(client, floor, started=started)
            await anyio.sleep(GAP_SECONDS)
            async with user.stdio() as locum:
                await locum.tools()
                await sample(ThroughLocum(locum), ours, started=anyio.current_time())
            await anyio.sleep(GAP_SECONDS)
    for figure, title in FIGURES.items():
        least, through = (statistics.median(each[figure]) for each in (floor, ours))
        yield [style, title, f"{least:,.0f}", f"{through:,.0f}", f"{through - least:+,.0f}"]


async def main(options):
    report = Report()
    rows = [row for style in options.agent or ("claude", "codex") async for row in compare(style, options.runs)]
    report.table(["Agent", "Case", "Bare client", "Locum", "Distance"], rows)
    return report.status()


if __name__ == "__main__":
    parser = flags(__doc__)
    parser.add_argument("--agent", action="append", choices=pinned.STYLES, help="by default claude and codex")
    parser.add_argument("--runs", type=positive, default=3, help="starts of each")
    sys.exit(anyio.run(main, parser.parse_args()))
