"""Real agents with the tools of a real third-party MCP server, and the example that gives an agent one."""

import os
from pathlib import Path

import fake_mcp_server
import pinned
import pytest
from habits import built_in, done

from locum.bridge.system import files
from locum.server.audit.mock_model.script import call, say

pytestmark = [pytest.mark.anyio, pytest.mark.real]

REPOSITORY = Path(__file__).parents[2]
SECRET = "made-up-docs-secret"
FACT = "Call frobnicate() before you close."
ODD_TOOL = {
    "name": "pages/find.all",
    "annotations": {"readOnlyHint": True},
    "inputSchema": {
        "$defs": {"size": {"type": ["integer", "string"]}},
        "properties": {"$top": {"$ref": "#/$defs/size"}},
    },
}


async def test_an_agent_calls_the_allowed_tools_and_its_twin_in_the_same_pool_has_none(agent, own, user, model):
    own(agent.style, canaries=False)
    manual = user.home / "manual"
    manual.mkdir()
    (manual / "api.md").write_text(FACT)
    docs = {
        "command": [str(pinned.FILES_SERVER_BIN), str(manual)],
        "env": {"DOCS_KEY": SECRET},
        "tools": ["read_text_file", "write_file"],
    }
    servers = {"docs": docs, "odd": fake_mcp_server.config(listing=[ODD_TOOL])}
    user.configure(agents={"scholar": {"style": agent.name, "mcp_servers": servers}, "twin": {"style": agent.name}})
    write = call("locum:docs_write_file", path=str(manual / "new.md"), content="written")
    read = call("locum:docs_read_text_file", path=str(manual / "api.md"))

    async with user.stdio("--wait", 120) as locum:
        result = done(await locum.ask(f"{write}\n{read}"))
        assert FACT in result.answer
        assert (manual / "new.md").read_text() == "written"
        assert "refused:" not in result.head
        assert "built-in" not in (await locum.get(result, show="steps")).text
        assert built_in(model.requests[-1]) == set()
        assert not any("docs_move_file" in name for name in model.requests[-1].tools)

        odd = done(await locum.follow(result, call("locum:odd_pages_find_all", _top=5)))
        assert "pages/find.all" in odd.answer
        assert "$top" in odd.answer

        seen = len(model.requests)
        done(await locum.ask(say("hello"), agent="twin"))
        assert not any("docs_" in request.text for request in model.requests[seen:])
        holders = [process for process in locum.descendants() if SECRET in process.environ().values()]
        assert holders
        assert all(str(pinned.FILES_SERVER_BIN) in process.cmdline() for process in holders)
    assert not any(SECRET in request.text for request in model.requests)


async def test_the_researcher_of_the_examples_reads_the_manual_and_cannot_write(own, user, model):
    own("claude", canaries=False)
    example = REPOSITORY / "examples/researcher.toml"
    user.env["LOCUM_CONFIG"] = str(example)
    user.env["PATH"] += f"{os.pathsep}{pinned.FILES_SERVER_BIN.parent}"
    read = call("locum:docs_read_text_file", path=str(REPOSITORY / "docs/mcp-servers.md"), head=1)
    async with user.stdio("--wait", 120) as locum:
        assert files.read(example)["agents"]["researcher"]["description"] in locum.client.instructions
        result = done(await locum.ask(f"{call('locum:docs_list_allowed_directories')}\n{read}", agent="researcher"))
    assert "# MCP servers for an agent" in result.answer
    assert not any("docs_write_file" in name for name in model.requests[-1].tools)
