"""Settings, from flags, variables and the config file."""

import json

import pytest
from harness import TESTS, fake, steps

pytestmark = pytest.mark.anyio


async def highest_access(user, *flags):
    async with user.stdio(*flags) as locum:
        return (await locum.tools())["ask_agent"].input_schema["properties"]["access"]["enum"][-1]


async def test_a_projects_env_file_sets_nothing(user):
    (user.project / ".env").write_text("LOCUM_ALLOW=shell")
    assert await highest_access(user) == "read"


async def test_the_config_file_beats_the_default(user):
    user.configure(allow="none")
    assert await highest_access(user) == "none"


async def test_a_variable_beats_the_config_file(user):
    user.configure(allow="none")
    user.env["LOCUM_ALLOW"] = "edit"
    assert await highest_access(user) == "edit"


async def test_a_flag_beats_a_variable(user):
    user.env["LOCUM_ALLOW"] = "edit"
    assert await highest_access(user, "--allow", "shell") == "shell"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("alow = 'read'", "alow: unknown key"),
        ("_env_file = 'x'", "env_file: unknown key"),
        ("allow = 'all'", "allow:"),
        ("wait = nan", "wait:"),
        ("allow = ", "line 1"),
        ("default_agent = 'nobody'", "default_agent"),
        ("[agents.claude]\nmodle = 'x'", "agents.claude.modle: unknown key"),
        ("[agents.claude]\ncommand = 'one string'", "agents.claude.command"),
        ("[agents.mine]\nmodel = 'x'", "Set `style`"),
        ("[agents.mine]\nstyle = 'missing.json'", "no style file"),
        ("[agents.'../up']\nstyle = 'claude'", "../up"),
        ("[agents.codex]\nbuiltin_tools = {only = ['exec_command']}", "exec_command, write_stdin"),
    ],
)
async def test_a_bad_setting_is_named(user, text, words):
    user.config.write_text(text + "\n")
    done = await user.run("models")
    assert done.returncode == 2
    assert done.stdout == ""
    assert words in done.stderr


@pytest.mark.parametrize("variable", ["LOCUM_CONFIG", "LOCUM_MAX_DEPTH", "LOCUM_AGENTS"])
async def test_a_bad_variable_is_named(user, variable):
    user.env[variable] = "nonsense"
    done = await user.run("serve")
    assert done.returncode == 2
    assert variable.removeprefix("LOCUM_").lower() in done.stderr.lower()


async def test_files_saved_with_a_mark_comments_and_crlf_read_the_same(user):
    def untidy(text, comment):
        return ("\ufeff" + comment + " a comment\n" + text).replace("\n", "\r\n").encode()

    user.configure(agents={"mine": fake(style="mine.json", config={"instructions": "Be brief."})})
    user.config.write_bytes(untidy(user.config.read_text(), "#"))
    user.config.with_name("mine.json").write_bytes(untidy((TESTS / "fake.json").read_text(), "//"))
    report = json.loads((await user.run("ask", steps("report"))).stdout)
    assert report["argv"][0] == "--no-config"
    assert report["history"][0][:9] == "Be brief."
