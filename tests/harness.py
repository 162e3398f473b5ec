"""A made-up user with a home, a project and a config, and a real MCP client for their server."""

import json
import re
import subprocess
import sys
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, fields
from pathlib import Path

import anyio
import httpx2
import psutil
import tomli_w
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

TESTS = Path(__file__).parent
LOCUM = [sys.executable, "-m", "locum.server"]
MEASURED_LOCUM = [sys.executable, str(TESTS / "measured.py")]
FAKE = [sys.executable, "-I", "-S", str(TESTS / "fake_agent.py")]
TOKEN = "made-up-bearer-token"


def fake(isolate=True, style=TESTS / "fake.json", config=None, **variables):
    """The config of a fake agent. Other keywords become its FAKE_* variables."""
    env = {f"FAKE_{name.upper()}": str(value) for name, value in variables.items()}
    return {"style": str(style), "command": FAKE, "isolate": isolate, "env": env} | (config or {})


def changed_style(user, change, source=TESTS / "fake.json"):
    """The path of a copy of a style, after the function `change` has edited it."""
    style = json.loads(source.read_text())
    change(style)
    path = user.home / "changed-style.json"
    path.write_text(json.dumps(style))
    return str(path)


def steps(*each):
    """A prompt that steers the fake agent."""
    return "fake: " + json.dumps([[step] if isinstance(step, str) else step for step in each])


def delegate(*each, **arguments):
    """A step in which the fake agent asks another."""
    return ["call", "ask_agent", {"prompt": steps(*each), **arguments}]


async def until(condition, seconds=10):
    """Wait for a function to give a true value, and return that value."""
    with anyio.fail_after(seconds):
        while not (found := condition()):
            await anyio.sleep(0.01)
    return found


def alive(processes):
    """Those of the processes that have not ended."""
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


@dataclass(slots=True, kw_only=True)
class Result:
    """A tool's result. `meta` is the raw `_meta.locum`, and the fields after it are its keys, or None if absent."""

    text: str
    is_error: bool
    meta: dict

    status: str | None
    error: str | None
    conversation: str | None
    agent: str | None
    model: str | None
    changed_files: list | None
    usage: dict | None
    next_offset: int | None
    models: list | None
    agents: list | None
    receipt: dict | None
    draft: bool | None
    data: object
    conversations: list | None

    @classmethod
    def of(cls, result):
        """Read what the MCP client returned."""
        [block] = result.content
        assert result.structured_content is None
        meta = (result.meta or {}).get("locum", {})
        values = {field.name: meta.get(field.name) for field in fields(cls)}
        values.update(text=block.text, is_error=result.is_error, meta=meta)
        return cls(**values)

    @property
    def head(self):
        return self.text.partition("\n\n")[0]

    @property
    def answer(self):
        return self.text.partition("\n\n")[2]

    @property
    def report(self):
        """What the fake agent's `report` step said."""
        assert self.status == "done", self.text
        return json.loads(self.answer)


@dataclass
class Locum:
    """A client of one running server, and that server's process."""

    client: Client
    process: psutil.Process
    url: str = ""

    async def call(self, tool, **arguments):
        return Result.of(await self.client.call_tool(tool, arguments))

    async def ask(self, prompt, **arguments):
        return await self.call("ask_agent", prompt=prompt, **arguments)

    async def get(self, earlier, **arguments):
        return await self.call("get_answer", conversation=earlier.conversation, **arguments)

    async def follow(self, earlier, prompt, **arguments):
        return await self.ask(prompt, conversation=earlier.conversation, **arguments)

    async def stop(self, earlier):
        return await self.call("stop_agent", conversation=earlier.conversation)

    async def begin(self, prompt, doing, **arguments):
        """Start a turn, and return once its agent is `doing` that."""
        result = await self.ask(prompt, wait=0, **arguments)
        with anyio.fail_after(60):
            while f"doing: {doing}" not in result.head:
                assert result.status == "running", result.text
                result = await self.get(result, wait=0.02)
        return result

    async def whole(self, result):
        """All the pages of an answer, joined."""
        pages = [result.answer]
        while result.next_offset:
            result = await self.get(result, offset=result.next_offset)
            pages.append(result.answer)
        return "".join(pages)

    async def tools(self):
        return {tool.name: tool for tool in (await self.client.list_tools()).tools}

    def descendants(self):
        return alive(self.process.children(recursive=True))


class User:
    """A home with a project and a config. What the user runs gets `env` and no other variable."""

    def __init__(self, root, cache):
        self.home = root / "home"
        self.project = self.home / "project"
        self.project.mkdir(parents=True, exist_ok=True)
        self.config = self.home / ".config/locum/config.toml"
        self.config.parent.mkdir(parents=True, exist_ok=True)
        self.state = self.home / ".local/state/locum"
        self.env = {"HOME": str(self.home), "PATH": "/usr/bin:/bin", "LOCUM_CACHE_DIR": str(cache)}
        self.command = MEASURED_LOCUM if "measured" in sys.modules else LOCUM
        self.configure()

    def configure(self, **settings):
        """Write the config. With no `agents`, there is one fake agent."""
        settings.setdefault("agents", {"fake": fake()})
        if settings["agents"]:
            settings.setdefault("default_agent", next(iter(settings["agents"])))
        self.config.write_text(tomli_w.dumps(settings))

    async def run(self, *arguments, stdin=b"", cwd=None):
        """Run a command line. Whatever goes wrong, it must never be a traceback."""
        command = [*self.command, *map(str, arguments)]
        feed = {"input": stdin} if stdin else {"stdin": subprocess.DEVNULL}
        done = await anyio.run_process(command, env=self.env, cwd=cwd or self.project, check=False, **feed)
        done.stdout = done.stdout.decode()
        done.stderr = done.stderr.decode()
        assert "Traceback" not in done.stderr, done.stderr
        return done

    async def json(self, *arguments):
        """What a command prints with `--json`."""
        return json.loads((await self.run(*arguments, "--json")).stdout)

    @asynccontextmanager
    async def stdio(self, *flags, cwd=None, **options):
        """A client of a new server, over standard input and output."""
        # The client adds some of its own variables, which `env -i` takes away again.
        emptied = ["-i", *(f"{name}={value}" for name, value in self.env.items())]
        parameters = StdioServerParameters(
            command="/usr/bin/env", args=[*emptied, *self.command, "serve", *map(str, flags)], cwd=cwd or self.project
        )
        before = psutil.Process().children()
        async with Client(parameters, **options) as client:
            [process] = [child for child in psutil.Process().children() if child not in before]
            yield Locum(client, process)

    @asynccontextmanager
    async def listening(self, *flags, cwd=None):
        """An HTTP server's process and URL."""
        command = [*self.command, "serve", "--http", "--port", "0", *map(str, flags)]
        env = {"LOCUM_TOKEN": TOKEN} | self.env
        async with await anyio.open_process(command, env=env, cwd=cwd or self.project) as process:
            try:
                said = (await process.stderr.receive()).decode()
                yield psutil.Process(process.pid), re.search(r"http://\S+", said)[0]
            finally:
                if process.returncode is None:
                    process.terminate()

    @asynccontextmanager
    async def http(self, *flags, cwd=None, **options):
        """A client of a new server, over HTTP."""
        async with (
            self.listening(*flags, cwd=cwd) as (process, url),
            httpx2.AsyncClient(headers={"Authorization": f"Bearer {TOKEN}"}, timeout=120, trust_env=False) as http,
            Client(streamable_http_client(url, http_client=http), **options) as client,
        ):
            yield Locum(client, process, url)
