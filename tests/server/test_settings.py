"""Settings, style files and their schemas."""

import json
import tomllib

import jsonschema
import pytest
from harness import TESTS, fake, steps

from locum.bridge.style import loader

pytestmark = pytest.mark.anyio


async def test_a_flag_beats_a_variable_which_beats_the_file(user):
    async def most(*flags):
        async with user.stdio(*flags) as locum:
            return (await locum.tools())["ask_agent"].input_schema["properties"]["access"]["enum"][-1]

    (user.project / ".env").write_text("LOCUM_ALLOW=shell")
    assert await most() == "read"
    user.configure(allow="none")
    assert await most() == "none"
    user.env["LOCUM_ALLOW"] = "edit"
    assert (await most(), await most("--allow", "shell")) == ("edit", "shell")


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
    assert (done.returncode, done.stdout) == (2, "")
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
    assert (report["argv"][0], report["history"][0][:9]) == ("--no-config", "Be brief.")


async def test_a_style_with_an_unknown_key_is_rejected(user):
    user.config.with_name("mine.json").write_text('{"acp": {"command": "x", "isolate": {"arg": []}}}')
    user.configure(agents={"mine": {"style": "mine.json"}})
    assert "acp.isolate.arg: unknown key" in (await user.run("models")).stderr


async def test_the_schemas_accept_good_files_and_know_each_agents_tools(user):
    config = jsonschema.Draft202012Validator(await user.json("schema", "config"))
    style = jsonschema.Draft202012Validator(await user.json("schema", "style"))
    for path in [TESTS / "fake.json", *(loader.BUILT_IN / f"{name}.json" for name in loader.built_in())]:
        style.validate(json.loads(path.read_text()))
    config.validate(tomllib.loads(user.config.read_text()))
    for agents, valid in [
        ({"claude": {"builtin_tools": {"only": ["Read"]}}}, True),
        ({"claude": {"builtin_tools": {"disable": "*"}}}, True),
        ({"claude": {"builtin_tools": {"only": ["view"]}}}, False),
        ({"mine": {"style": "copilot", "builtin_tools": {"only": ["view"]}}}, True),
        ({"mine": {"style": "copilot", "builtin_tools": {"only": ["Read"]}}}, False),
    ]:
        assert config.is_valid({"agents": agents}) is valid


def test_every_built_in_style_is_sealed_or_says_why_it_cannot_isolate():
    for style in loader.built_in().values():
        if style.acp.isolate:
            assert style.seal == style.digest, f"Audit {style.name}, then set its seal to {style.digest}"
        else:
            assert "cannot be isolated" in loader.notes_of(style)
