"""What `locum connect` puts in the entry."""

import sys

import pytest
import yaml

from locum.bridge.system import files

SERVE = ["-P", "-m", "locum.server", "serve"]


def test_a_client_gets_the_flags_and_no_secret(user, any_client):
    secrets = {"ANTHROPIC_API_KEY": "s3cret", "HTTPS_PROXY": "http://me:s3cret@proxy.invalid", "LOCUM_TOKEN": "s3cret"}
    result = user.connect(any_client, "--allow", "edit", "--root", ".", "--json", **secrets)
    assert user.command(any_client)[:9] == [sys.executable, *SERVE, "--allow", "edit", "--root", str(user.project)]
    assert "s3cret" not in user.file(any_client).read_text()
    assert "s3cret" not in result.stdout


@pytest.mark.parametrize(
    ("client", "key", "per_second"),
    [("codex", "tool_timeout_sec", 1), ("zed", "timeout", 1)]
    + [(client, "timeout", 1000) for client in ("copilot", "gemini", "opencode")],
)
def test_the_wait_is_raised_and_stays_short_of_the_timeout(user, client, key, per_second):
    user.connect(client)
    flag, seconds = user.command(client)[-2:]
    assert flag == "--wait"
    assert 45 < int(seconds) < user.entry(client)[key] / per_second


def test_new_flags_replace_the_command_and_keep_what_the_user_added(user):
    file = user.has_config(
        "codex",
        '[mcp_servers.locum]\ncommand = "old"\nargs = ["--allow", "shell"]\ntool_timeout_sec = 9000 # long\n'
        'env_vars = [\n  "MINE", # why\n]\nenv = { A = "b" }\nsupports_parallel_tool_calls = false\n',
    )
    assert "Updated" in user.connect("codex").stdout
    entry = user.entry("codex")
    assert user.command("codex") == [sys.executable, *SERVE, "--wait", "540"]
    assert entry["env"] == {"A": "b"}
    assert entry["env_vars"][0] == "MINE"
    assert entry["tool_timeout_sec"] == 9000
    assert entry["supports_parallel_tool_calls"] is False
    assert "# long" in file.read_text()
    assert "# why" in file.read_text()


def test_goose_gets_a_snippet(user):
    entry = yaml.safe_load(user.connect("goose").stdout)["extensions"]["locum"]
    assert entry["type"] == "stdio"
    assert entry["cmd"] == sys.executable
    assert entry["args"][:4] == SERVE
    assert not (user.home / ".config").exists()


def test_codex_is_given_the_names_of_the_variables_that_agents_need(user):
    user.connect("codex", GROQ_API_KEY="made-up", BANK_API_KEY="made-up")
    names = set(user.entry("codex")["env_vars"])
    assert {"LOCUM_SUB_AGENT", "ANTHROPIC_API_KEY", "GROQ_API_KEY", "HTTPS_PROXY", "XDG_CONFIG_HOME"} <= names
    assert "BANK_API_KEY" not in names


@pytest.mark.parametrize(
    ("file", "text"),
    [
        (".codex/config.toml", '[model_providers.desk]\nenv_key = "DESK_API_KEY"\n'),
        (".config/opencode/opencode.jsonc", '{"provider": {"desk": {"options": {"apiKey": "{env:DESK_API_KEY}"}}}}'),
        (".qwen/settings.json", '{"modelProviders": {"openai": [{"id": "large", "envKey": "DESK_API_KEY"}]}}'),
        (".config/goose/custom_providers/desk.json", '{"api_key_env": "DESK_API_KEY"}'),
        (".claude/settings.json", '{"apiKeyHelper": "echo $DESK_API_KEY"}'),
    ],
)
def test_codex_is_given_a_variable_that_an_agents_config_names(user, file, text):
    files.write_private(user.home / file, text)
    user.connect("codex")
    assert "DESK_API_KEY" in user.entry("codex")["env_vars"]


def test_a_variable_that_only_an_agents_mcp_server_needs_is_not_passed_on(user):
    server = '{"mcp": {"bank": {"headers": {"Authorization": "{env:BANK_API_KEY}"}}}}'
    files.write_private(user.home / ".config/opencode/opencode.json", server)
    user.connect("codex", BANK_API_KEY="made-up")
    assert "BANK_API_KEY" not in user.entry("codex")["env_vars"]


def test_another_agents_broken_config_does_not_keep_a_client_from_being_connected(user):
    files.write_private(user.home / ".qwen/settings.json", "{broken")
    assert "Added" in user.connect("codex").stdout


def test_gemini_is_given_references_to_the_agents_keys_that_are_set(user):
    user.connect("gemini", GROQ_API_KEY="made-up", BANK_API_KEY="made-up")
    assert user.entry("gemini")["env"] == {"GROQ_API_KEY": "$GROQ_API_KEY"}


def test_the_config_in_force_is_passed_on_as_an_absolute_path(user):
    (user.project / "mine.toml").touch()
    user.connect("opencode", LOCUM_CONFIG="mine.toml")
    assert user.entry("opencode")["environment"] == {"LOCUM_CONFIG": str(user.project / "mine.toml")}


def test_a_desktop_app_is_never_given_the_home_or_a_folder_above_it(user):
    for outside in (user.home, "/"):
        assert "--root" in user.connect("claude-desktop", cwd=outside, exits=2).stderr


def test_a_desktop_app_gets_the_current_project_as_its_root(user):
    user.connect("claude-desktop")
    assert user.command("claude-desktop")[-2:] == ["--root", str(user.project)]


def test_a_desktop_app_gets_the_users_path_without_its_relative_entries(user):
    user.connect("claude-desktop", PATH=f".:{user.home}/bin")
    assert user.entry("claude-desktop")["env"]["PATH"].startswith(f"{user.home}/bin")


@pytest.mark.parametrize("client", ["cursor", "codex"])
def test_a_root_is_written_as_text(user, client):
    root = user.project / 'é "a" \\ $(b) #c\nd'
    root.mkdir()
    user.connect(client, "--root", str(root))
    assert str(root) in user.entry(client)["args"]


@pytest.mark.parametrize(("client", "name"), [("gemini", "$HOME"), ("claude", "${HOME}"), ("opencode", "{env:HOME}")])
def test_a_root_that_the_client_would_expand_is_refused(user, client, name):
    (user.project / name).mkdir()
    assert "as written" in user.connect(client, "--root", name, exits=2).stderr


def test_a_root_that_does_not_exist_is_refused(user):
    assert "not a folder" in user.connect("codex", "--root", "missing", exits=2).stderr
