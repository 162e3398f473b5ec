"""A command imports only the slow libraries that it needs."""

import pytest

pytestmark = pytest.mark.anyio


async def imported_by(user, *arguments):
    user.env["PYTHONPROFILEIMPORTTIME"] = "1"
    done = await user.run(*arguments)
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines() if line.startswith("import time:")}


async def test_an_ask_imports_the_mcp_library(user):
    assert "mcp" in await imported_by(user, "ask", "hello")


@pytest.mark.parametrize("arguments", [["ask", "-a", "misspelt", "hello"], ["models"], ["log"], ["diff", "last"]])
async def test_a_command_that_starts_no_agent_does_without_the_mcp_library(user, arguments):
    assert "mcp" not in await imported_by(user, *arguments)


async def test_help_imports_nothing_slow(user):
    assert not {"mcp", "pydantic", "anyio", "rich"} & await imported_by(user, "--help")
