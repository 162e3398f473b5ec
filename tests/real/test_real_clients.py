"""Real clients as callers: each is registered by `locum connect`, and run headless on the scripted model."""

import json
import shlex
import sys
from pathlib import Path

import anyio
import pytest
from harness import LOCUM

from locum.bridge.style import loader
from locum.server.audit.mock_model.script import call, pause

pytestmark = [pytest.mark.anyio, pytest.mark.real]

# The command lines of docs/clients.md, with the prompt on standard input.
HEADLESS = {
    "claude": ["claude", "--allowedTools", "mcp__locum", "-p"],
    "copilot": ["copilot", "--allow-tool", "locum"],
    "codex": ["codex", "exec"],
    "opencode-1": ["opencode", "run"],
    "opencode-2": ["opencode", "run", "--standalone"],
    "gemini": ["gemini", "--skip-trust", "--allowed-mcp-server-names", "locum"],
}
NOTE = "Deliveries come on Thursdays."
READ_NOTE = call("locum:read_file", path="note.txt")

# opencode 2 does not wait for servers. However slow the machine, its own is up once a later one has come and gone.
STALL = [pause(2), call("shell", command=f"{shlex.join(LOCUM)} serve < /dev/null")]


@pytest.fixture
def register(user, own, agent_bins):
    """Gives the user a client and other agents, and connects the client. Returns its name as an agent."""

    async def register(client, *others):
        own(client, *others, canaries=False)
        user.config.unlink()
        user.env["NO_PROXY"] = "127.0.0.1"  # A client is not started by Locum, which sets this for its agents.
        if client == "claude":
            [program] = agent_bins["claude"].parent.glob("@anthropic-ai/claude-agent-sdk-*/claude")
            user.env["PATH"] += f":{program.parent}"
        (user.project / "note.txt").write_text(NOTE)
        name = HEADLESS[client][0]
        assert (await user.json("connect", name))["status"] == "added"
        return name

    return register


async def headless(user, client, *script):
    stall = STALL if client == "opencode-2" else []
    # opencode escapes the quotes in a prompt that is an argument. On standard input, it arrives as typed.
    prompt = "\n".join([*stall, *script]).encode()
    done = await anyio.run_process(HEADLESS[client], input=prompt, env=user.env, cwd=user.project, check=False)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


def own_way(client, server, tool, **arguments):
    """A call by an agent that is not isolated. opencode 2 then keeps a session's tools inside `execute`."""
    if client == "opencode-2":
        return call("execute", code=f"return await tools.{server}.{tool}({json.dumps(arguments)})")
    return call(f"{server}:{tool}", **arguments)


@pytest.mark.parametrize("client", HEADLESS)
async def test_a_client_has_another_agent_read_its_project_under_default_settings(user, register, client):
    other = "claude" if client == "codex" else "codex"
    await register(client, other)
    printed = await headless(user, client, call("locum:ask_agent", agent=other, prompt=READ_NOTE))
    assert f"status: done | agent: {other}" in printed
    assert NOTE in printed
    assert not user.config.exists()


@pytest.mark.parametrize(
    ("client", "era"),
    [("claude", "inputResponses"), *((name, '"initialize"') for name in ("opencode-1", "opencode-2", "gemini"))],
)
async def test_a_clients_roots_name_its_project_wherever_the_server_starts(user, register, tmp_path, client, era):
    await register(client, "goose")
    [file] = [Path(each["file"]) for each in await user.json("connect") if each["state"] == "connected"]
    elsewhere = tmp_path / "elsewhere"
    heard = tmp_path / "heard"
    spied_on = f'tee -a {shlex.quote(str(heard))} | {shlex.quote(sys.executable)} "$@"'
    elsewhere.write_text(f"#!/bin/sh\ncd /\nunset CLAUDE_PROJECT_DIR\n{spied_on}\n")
    elsewhere.chmod(0o755)
    file.write_text(file.read_text().replace(sys.executable, str(elsewhere)))
    assert NOTE in await headless(user, client, call("locum:ask_agent", agent="goose", prompt=READ_NOTE))
    assert era in heard.read_text()


@pytest.mark.parametrize("isolate", [True, False], ids=["isolated", "as it is"])
@pytest.mark.parametrize("client", HEADLESS)
async def test_a_sub_agent_gets_no_second_server_from_its_own_registration(user, register, model, client, isolate):
    name = await register(client)
    # At this depth the agent has no ask_agent, unless a second server takes it for a caller of its own.
    user.configure(agents={name: {"isolate": isolate}}, max_depth=1)
    server = loader.built_in()[client].acp.server_name or "locum"
    async with user.stdio("--wait", 120) as locum:
        read = await locum.ask(READ_NOTE if isolate else own_way(client, server, "read_file", path="note.txt"))
        offered = "".join(request.text for request in model.requests)
        forced = await locum.follow(read, call("locum:ask_agent", prompt="escaped"))
    assert NOTE in read.answer, read.text
    assert "ask_agent" not in offered
    assert forced.status == "done", forced.text
    assert [each["id"] for each in await user.json("log")] == [read.conversation]
