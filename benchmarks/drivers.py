"""How each tool in rivals.py is installed, started, and asked."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
from common import agent_of, harness, pinned, require
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client

from locum.bridge.style import loader

HOME = pinned.CACHE.directory / "rivals"
INSTALL_SECONDS = 900


class Driver:
    """One tool, for one user and one agent. `ask` gives the answer, and the handle with which to follow it up."""

    package = ""
    styles = None
    """Those that it can drive, if not all."""
    speaks_acp = True

    def __init__(self, user, style):
        self.user, self.style, self.agent = user, style, agent_of(style)
        self.env = dict(user.env)

    @classmethod
    def place(cls):
        return HOME / re.sub(r"\W+", "-", cls.package)

    @classmethod
    def install(cls, python):
        finished = cls.place() / "installed"
        if cls.package and not finished.exists():
            print(f"Installing {cls.package} in {cls.place()}", file=sys.stderr)
            env = {**os.environ, "PATH": f"{pinned.node_folder()}:{os.environ['PATH']}"}
            for command in cls.installers(python):
                subprocess.run(command, env=env, stdout=sys.stderr, check=True, timeout=INSTALL_SECONDS)
            finished.touch()

    @classmethod
    def installers(cls, python):
        uv = shutil.which("uv", path=Path(sys.executable).parent) or "uv"
        return [
            [uv, "venv", "-q", "--clear", "--no-project", "--no-python-downloads", "--python", python, cls.place()],
            [uv, "pip", "install", "-q", "--compile-bytecode", "--python", cls.place(), cls.package],
        ]

    async def open(self, prompt):
        """Ask in a conversation that will be followed up."""
        return await self.ask(prompt)

    def move_provider_to_environment(self):
        """For a tool that does not let claude read its settings."""
        if self.agent == "claude":
            self.env |= json.loads((self.user.home / ".claude/settings.json").read_text())["env"]


class McpDriver(Driver):
    @asynccontextmanager
    async def started(self):
        """Gives the seconds from its start to its list of tools."""
        command = self.prepare()
        emptied = ["-i", *(f"{name}={value}" for name, value in self.env.items()), *map(str, command)]
        parameters = StdioServerParameters(command="/usr/bin/env", args=emptied, cwd=self.user.project)
        with (self.user.home.parent / "stderr").open("w") as log:
            began = time.perf_counter()
            async with Client(stdio_client(parameters, log), mode="legacy") as self.client:
                require((await self.client.list_tools()).tools, "It lists no tools.")
                yield time.perf_counter() - began

    async def call(self, tool, **arguments):
        result = await self.client.call_tool(tool, {name: value for name, value in arguments.items() if value})
        require(not result.is_error, result.content[0].text)
        return result


class Locum(McpDriver):
    def prepare(self):
        return [*harness.LOCUM, "serve"]

    async def ask(self, prompt, handle=None):
        result = await self.call("ask_agent", prompt=prompt, conversation=handle, wait=600)
        require(result.meta["locum"]["status"] == "done", result.content[0].text)
        return result.content[0].text.partition("\n\n")[2], result.meta["locum"]["conversation"]


class Rutherford(McpDriver):
    package = "rutherford-mcp-server==3.2.0"

    def prepare(self):
        config = self.user.home / "rutherford.toml"
        config.write_text("auto_detect_local_models = false\n")
        self.env |= {"RUTHERFORD_CONFIG": str(config), "FASTMCP_CHECK_FOR_UPDATES": "off"}
        return [self.place() / "bin/rutherford-mcp-server"]

    async def ask(self, prompt, handle=None):
        cli = {"claude": "claude_code"}.get(self.agent, self.agent)
        result = await self.call(
            "delegate", cli=cli, prompt=prompt, working_dir=str(self.user.project), session_id=handle
        )
        text = result.content[0].text
        fields = dict(re.findall(r'^(\w+): "?(.*?)"?$', text, re.MULTILINE))
        require(fields.get("ok") == "true", text[text.find("error") :])
        return fields["text"], fields["session_id"]


class Nexus(McpDriver):
    package = "nexus-mcp[claude,codex]==2.1.3"
    styles = ("claude", "codex")
    speaks_acp = False

    def prepare(self):
        self.move_provider_to_environment()
        self.env["FASTMCP_CHECK_FOR_UPDATES"] = "off"
        return [self.place() / "bin/nexus-mcp"]

    async def ask(self, prompt, handle=None):
        result = await self.call(
            "prompt", backend=self.agent, prompt=prompt, cwd=str(self.user.project), session_id=handle
        )
        return result.structured_content["output"], result.structured_content["session_id"]


class Acpx(Driver):
    """A command line. A new conversation is `exec`, its quickest way; a follow-up goes to a kept session."""

    package = "acpx@0.19.1"

    @classmethod
    def installers(cls, python):
        return [["npm", "install", "--prefix", cls.place(), "--no-audit", "--no-fund", "--loglevel=error", cls.package]]

    @asynccontextmanager
    async def started(self):
        self.move_provider_to_environment()
        self.env["ACPX_GEMINI_ACP_STARTUP_TIMEOUT_MS"] = "120000"  # Several at once can pass its usual limit.
        acp = loader.built_in()[self.style].acp
        config = self.user.home / ".acpx/config.json"
        config.parent.mkdir(exist_ok=True)
        # Without this it would download an adapter of its own.
        config.write_text(json.dumps({"agents": {self.agent: {"argv": [acp.command, *acp.args]}}}))
        yield None

    async def open(self, prompt):
        await self.run("sessions", "new", "--name", "kept")
        return await self.ask(prompt, "kept")

    async def ask(self, prompt, handle=None):
        return await self.run(*(["-s", handle] if handle else ["exec"]), prompt), handle

    async def run(self, *arguments):
        command = [self.place() / "node_modules/.bin/acpx", "--format", "quiet", self.agent, *arguments]
        done = await anyio.run_process(
            command, env=self.env, cwd=self.user.project, stdin=subprocess.DEVNULL, check=False
        )
        require(done.returncode == 0, f"exit status {done.returncode}: {(done.stderr + done.stdout).decode()}")
        return done.stdout.decode()


DRIVERS = {"locum": Locum, "nexus": Nexus, "rutherford": Rutherford, "acpx": Acpx}
