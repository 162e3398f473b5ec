"""How `locum connect` finds clients and their files."""

import json

import pytest


def test_an_unknown_client_is_answered_with_the_known_ones(user):
    assert "claude-desktop, codex" in user.connect("emacs", exits=2).stderr


@pytest.mark.parametrize(
    ("client", "variable", "file"),
    [
        ("claude", "CLAUDE_CONFIG_DIR", ".claude.json"),
        ("codex", "CODEX_HOME", "config.toml"),
        ("copilot", "COPILOT_HOME", "mcp-config.json"),
        ("gemini", "GEMINI_CLI_HOME", ".gemini/settings.json"),
        ("opencode", "XDG_CONFIG_HOME", "opencode/opencode.json"),
    ],
)
def test_a_moved_config_is_followed(user, client, variable, file):
    user.connect(client, **{variable: str(user.home / "moved")})
    assert "locum.server" in (user.home / "moved" / file).read_text()


def test_with_no_name_the_clients_found_are_listed(user):
    user.has_program("codex", "")
    user.has_config("zed", "{")
    user.connect("cursor")
    states = {each["client"]: each["state"] for each in json.loads(user.connect("--json").stdout)}
    assert states.items() >= {"codex": "not connected", "zed": "unreadable", "cursor": "connected"}.items()
    assert "claude-desktop" not in states
