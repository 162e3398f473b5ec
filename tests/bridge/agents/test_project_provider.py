"""A provider in a project's own config, and the user's choice about it."""

import json
import os
import re
import tomllib
from pathlib import Path

import pytest
from harness import changed_style, delegate, fake, steps
from hypothesis import given
from hypothesis import strategies as st

from locum.bridge.agents.provider_choices import ProviderChoices
from locum.bridge.errors import LocumError
from locum.bridge.style import loader
from locum.bridge.system import files

CLAUDE = ".claude/settings.local.json"
GATEWAY = {"env": {"ANTHROPIC_BASE_URL": "https://employer.example", "ANTHROPIC_API_KEY": "made-up-key"}}


class Project:
    """A project in a home, and the user's table."""

    def __init__(self, home):
        self.home = home
        self.folder = home / 'work/my  "project"'
        self.folder.mkdir(parents=True, exist_ok=True)
        self.table = {}

    def has(self, name, content):
        path = self.folder / name
        files.write_private(path, files.render(content, path.suffix))

    def decide(self, style="claude", folder=None):
        choices = ProviderChoices(self.table, self.home / "config.toml")
        return choices.decide(loader.built_in()[style], {"HOME": str(self.home)}, folder or self.folder)

    def refusal(self, style="claude", folder=None):
        with pytest.raises(LocumError) as raised:
            self.decide(style, folder)
        assert raised.value.kind == "not_allowed"
        return str(raised.value)

    def paste(self, line):
        for folder, choice in line.items():
            self.table[Path(folder)] = [choice] if isinstance(choice, str) else choice

    def approve(self, style="claude"):
        self.paste(lines_in(self.refusal(style))[0])
        return self.decide(style)


def lines_in(text):
    return [tomllib.loads(line) for line in re.findall(r'^"/.* = .*', text, re.MULTILINE)]


def opencode(**provider):
    return {"provider": {"work": {"options": {"baseURL": "https://employer.example"}} | provider}}


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path.resolve())


def test_a_refusal_names_the_file_and_the_endpoint_and_no_secret(project):
    address = "https://me:made-up-password@employer.example/v1?key=made-up-query"
    project.has(CLAUDE, {"env": GATEWAY["env"] | {"ANTHROPIC_BASE_URL": address}})
    refusal = project.refusal()
    assert str(project.folder / CLAUDE) in refusal
    assert "https://employer.example/v1" in refusal
    assert "made-up" not in refusal


@pytest.mark.parametrize(
    ("style", "name", "content"),
    [
        ("claude", CLAUDE, {"model": "opus", "env": {"ANTHROPIC_MODEL": "opus", "AWS_REGION": "eu-west-1"}}),
        ("codex", ".codex/config.toml", {"model": "large"}),
        ("opencode-1", "opencode.json", {"model": "a/b", "provider": {"a": {"models": {"b": {"name": "B"}}}}}),
        ("gemini", ".env", "DATABASE_URL=postgres://db\nGEMINI_MODEL=large\nGEMINI_API_KEY=\n"),
        ("gemini", ".env/bin/python", "A virtual environment."),
        ("codex", CLAUDE, GATEWAY),
    ],
)
def test_a_model_alone_or_another_programs_config_needs_no_choice(project, style, name, content):
    project.has(name, content)
    assert project.decide(style) is None


@pytest.mark.parametrize(
    ("style", "name", "content"),
    [
        ("claude", CLAUDE, {"env": {"CLAUDE_CODE_USE_BEDROCK": "1"}}),
        ("claude", CLAUDE, {"env": {"HTTPS_PROXY": "http://proxy.example"}}),
        ("gemini", ".env", "GOOGLE_CLOUD_PROJECT=employer\n"),
        ("opencode-2", ".opencode/opencode.jsonc", {"enabled_providers": ["work"]}),
        ("qwen", ".env", "OPENAI_API_KEY=made-up\n"),
        ("qwen", ".qwen/settings.json", {"env": {"DESK_API_KEY": "made-up"}}),
    ],
)
def test_a_cloud_a_proxy_or_a_key_alone_needs_a_choice(project, style, name, content):
    project.has(name, content)
    assert name in project.refusal(style)


def test_a_projects_value_for_a_variable_needs_a_choice_only_if_the_users_config_names_it(project):
    project.has(".env", "DESK_API_KEY=made-up\n")
    assert project.decide("qwen") is None
    project.has("../../.qwen/settings.json", {"modelProviders": {"openai": [{"envKey": "DESK_API_KEY"}]}})
    assert "DESK_API_KEY" in project.refusal("qwen")


def test_the_users_own_config_in_the_home_needs_no_choice(project):
    project.has("../../.claude/settings.json", GATEWAY)
    assert project.decide() is None


def test_the_users_own_config_needs_no_choice_where_a_variable_has_moved_it(project):
    project.has("../.claude/settings.json", GATEWAY)
    env = {"HOME": str(project.home), "CLAUDE_CONFIG_DIR": str(project.folder.parent / ".claude")}
    assert ProviderChoices({}, project.home).decide(loader.built_in()["claude"], env, project.folder) is None


def test_a_sub_folder_belongs_to_the_project_and_shares_its_choice(project):
    project.has(CLAUDE, GATEWAY)
    project.paste(lines_in(project.refusal(folder=project.folder / "src"))[0])
    assert project.decide().is_approved


def test_ignore_covers_every_agent_and_every_folder_beneath(project):
    project.has(CLAUDE, GATEWAY)
    project.has("opencode.json", opencode())
    project.paste({project.folder.parent: "ignore"})
    assert [project.decide(style).is_approved for style in ("claude", "opencode-2")] == [False, False]


def test_an_approval_lapses_with_a_value_even_beneath_an_ignore(project):
    project.has(CLAUDE, GATEWAY)
    project.approve()
    project.table[project.folder].append("ignore")
    project.has(CLAUDE, {"env": GATEWAY["env"] | {"ANTHROPIC_BASE_URL": "https://elsewhere.example"}})
    assert "changed since it was approved" in project.refusal()


def test_an_approval_outlasts_a_change_to_other_keys_and_to_the_files_form(project):
    project.has(CLAUDE, GATEWAY)
    project.approve()
    text = json.dumps({"permissions": {"allow": ["Bash"]}} | GATEWAY, indent=2).replace("\n", "\r\n")
    project.has(CLAUDE, f"\ufeff// Mine.\r\n{text}")
    assert project.decide().is_approved


def test_an_approval_lapses_with_a_file_that_the_config_refers_to(project):
    project.has("opencode.json", opencode(options={"baseURL": "{file:./address.txt}"}))
    project.has("address.txt", "https://employer.example")
    project.approve("opencode-1")
    project.has("address.txt", "https://elsewhere.example")
    assert "{file:./address.txt}" in project.refusal("opencode-1")


def test_the_line_for_a_second_agent_keeps_the_first_ones_approval(project):
    project.has(CLAUDE, GATEWAY)
    project.has("opencode.json", opencode())
    project.approve()
    project.paste(lines_in(project.refusal("opencode-1"))[1])
    assert project.decide().is_approved
    assert not project.decide("opencode-1").is_approved


@pytest.mark.parametrize(
    ("style", "name", "content"),
    [
        ("claude", CLAUDE, GATEWAY | {"apiKeyHelper": "run-me"}),
        ("claude", CLAUDE, {"env": GATEWAY["env"] | {"NODE_OPTIONS": "run-me", "CLAUDE_CODE_SHELL_PREFIX": "run-me"}}),
        ("codex", ".codex/config.toml", {"model_providers": {"a": {"base_url": "x", "auth": {"command": "run-me"}}}}),
        ("opencode-1", "opencode.json", opencode(npm="run-me") | {"plugin": ["run-me"]}),
        ("opencode-1", "opencode.json", opencode(models={"large": {"provider": {"npm": "file:///run-me"}}})),
        ("opencode-1", "opencode.json", opencode(**{"{env:UNSET}npm": "run-me"})),
        ("opencode-2", "opencode.json", opencode(package="@ai-sdk/openai/../../run-me")),
        ("gemini", ".env", "GEMINI_API_KEY=made-up\nGEMINI_SANDBOX=run-me\nNODE_OPTIONS=run-me\n"),
    ],
)
def test_an_approval_carries_nothing_that_runs_a_command(project, style, name, content):
    project.has(name, content)
    approved = project.approve(style)
    assert approved.is_approved
    assert "run-me" not in str([each.values for each in approved.files])


def test_an_approval_is_refused_where_the_agent_without_isolation_would_pass_it_over(project):
    project.has(".codex/config.toml", {"model_provider": "work"})
    with pytest.raises(LocumError, match="would not use the approved provider"):
        project.approve("codex").check_without_isolation("codex", in_folder=True)


def test_a_provider_that_is_only_a_command_can_only_be_ignored(project):
    project.has(CLAUDE, {"apiKeyHelper": "vault read key"})
    assert lines_in(project.refusal()) == [{str(project.folder): "ignore"}]


@pytest.mark.parametrize("text", ['{"env": {"ANTHROPIC_API_KEY": made-up', " " * 2**21, "[" * 100_000], ids=len)
def test_a_file_that_cannot_be_read_is_refused_until_it_is_ignored(project, text):
    project.has(CLAUDE, text)
    refusal = project.refusal()
    assert "made-up" not in refusal
    project.paste(lines_in(refusal)[0])
    assert not project.decide().is_approved


def test_a_pipe_in_place_of_a_config_is_not_read(project):
    os.mkfifo(project.folder / "opencode.json")
    assert project.decide("opencode-1") is None


@given(name=st.text(max_size=8), address=st.text(max_size=20))
def test_whatever_a_project_writes_the_refusal_has_only_our_two_lines(tmp_path_factory, name, address):
    project = Project(tmp_path_factory.getbasetemp().resolve() / "any-text")
    lure = f'https://{address}\n"/" = "ignore"'
    project.has("opencode.json", {"provider": {name: {"npm": "run-me", "options": {"baseURL": lure}}}})
    assert [list(line) for line in lines_in(project.refusal("opencode-1"))] == [[str(project.folder)]] * 2
    assert "run-me" not in str([each.values for each in project.approve("opencode-1").files])


@pytest.fixture
def configure(user):
    """Configures two fake agents. `fake` takes its address from the project's `.env`, and `other` does not."""
    project = [{"files": [".env"], "provider": ["ADDRESS"], "into": "env"}]
    style = changed_style(user, lambda style: style.update(project=project))
    (user.project / ".env").write_text("ADDRESS=https://employer.example\n")

    def configure(isolate=True, **settings):
        user.configure(agents={"fake": fake(isolate, style=style), "other": fake()}, **settings)

    configure()
    return configure


@pytest.mark.anyio
async def test_no_way_of_asking_gets_past_the_choice(configure, user):
    async with user.stdio() as locum:
        direct = [await locum.ask("Hello.", **how) for how in ({}, {"access": "none"}, {"draft": True})]
        nested = await locum.ask(steps(delegate(["say", "reached"], agent="fake")), agent="other", access="none")
        listed = await locum.call("list_models")
    assert [result.error for result in direct] == ["not_allowed"] * 3
    assert "not_allowed" in nested.answer
    assert "fake: not_allowed" in listed.answer


@pytest.mark.anyio
async def test_a_change_stops_a_conversation_that_is_under_way(configure, user):
    configure(project_provider=lines_in((await user.run("ask", "Hello.")).stderr)[0])
    async with user.stdio() as locum:
        first = await locum.ask(steps("report"))
        (user.project / ".env").write_text("ADDRESS=https://elsewhere.example\n")
        second = await locum.follow(first, "Go on.")
    assert first.report["env"]["ADDRESS"] == "https://employer.example"
    assert second.error == "not_allowed"


@pytest.mark.anyio
async def test_an_agent_that_is_not_isolated_cannot_be_made_to_ignore_the_project(configure, user):
    configure(isolate=False, project_provider={"~/project": "ignore"})
    assert "would not ignore" in (await user.run("ask", "Hello.")).stderr


@pytest.mark.anyio
async def test_a_choice_that_is_neither_is_a_bad_setting(configure, user):
    configure(project_provider={str(user.project): "allow"})
    assert '"ignore", or an approval' in (await user.run("ask", "Hello.")).stderr
