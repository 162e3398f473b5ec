"""Opening a session: what the agent is sent, and how it gets this server's tools."""

import json
from types import SimpleNamespace

import acp.schema
import pytest
from harness import changed_style, fake, steps

pytestmark = pytest.mark.anyio
SCHEMAS = {
    "initialize": acp.schema.InitializeRequest,
    "session/new": acp.schema.NewSessionRequest,
    "session/load": acp.schema.LoadSessionRequest,
    "session/set_config_option": acp.schema.SetSessionConfigOptionSelectRequest,
    "session/prompt": acp.schema.PromptRequest,
}


@pytest.fixture(scope="module")
def shared_user(shared_user):
    settling = changed_style(shared_user, lambda style: style["acp"].update(settle=0.3))
    shared_user.configure(agents={"racer": fake(style=settling, race=0.5)})
    return shared_user


@pytest.fixture(scope="module")
async def sent(new_user):
    """The messages of a conversation that is opened, given a model, closed and resumed."""
    user = new_user()
    log = user.home / "log"
    user.configure(agents={"fake": fake(isolate=False, log=log)}, max_idle=0)
    async with user.stdio() as locum:
        first = await locum.ask("hello", model="large")
        await locum.follow(first, "again")
    return [json.loads(line) for line in log.read_text().splitlines()]


@pytest.mark.parametrize("method", SCHEMAS)
async def test_what_we_send_is_valid_acp(sent, method):
    [first, *_] = [message for message in sent if message["method"] == method]
    SCHEMAS[method].model_validate(first["params"])


async def test_an_agent_that_connects_late_is_waited_for(shared):
    assert len((await shared.ask(steps("report"), agent="racer")).report["tools"]) == 7


async def test_an_agent_that_never_connects_fails_with_a_folder_and_is_noted_without(user, tmp_path):
    user.configure(agents={"fake": fake(deaf_once_there_is=tmp_path / "policy")})
    assert (await user.run("ask", "hello")).returncode == 0  # The audit would refuse an agent that is always deaf.
    (tmp_path / "policy").touch()
    assert "error: no_tools" in (await user.run("ask", "hello")).stderr
    assert "had no tools" in (await user.run("ask", "--access", "none", "hello")).stderr


@pytest.fixture(scope="module")
async def devin(new_user):
    """Asks of a fake agent that, like devin, reads its MCP servers from a file in its directory."""
    user = new_user()
    (user.project / "a.txt").write_text("found it")
    like_devin = fake(isolate=False, style="devin", servers_from=".devin/mcp_config.local.json")
    user.configure(agents={"devin": like_devin, "strict": like_devin | {"isolate": True}})
    async with user.stdio() as locum:
        result = await locum.ask(steps(["call", "read_file", {"path": "a.txt"}], "echo"))
        refused = await locum.ask("hello", agent="strict")
    return SimpleNamespace(user=user, result=result, refused=refused)


async def test_devin_gets_the_server_through_a_project_file(devin):
    assert "found it" in devin.result.answer
    assert "note:" not in devin.result.head


async def test_devin_is_told_how_to_call_our_tools(devin):
    assert "mcp_call_tool" in devin.result.answer


async def test_devins_project_file_does_not_last(devin):
    assert [path.name for path in devin.user.project.iterdir()] == ["a.txt"]
    assert not list(devin.user.state.rglob("mcp_config.local.json"))


async def test_devin_cannot_be_isolated_and_the_refusal_says_why(devin):
    assert devin.refused.error == "not_isolated"
    assert "AGENTS.md" in devin.refused.text
