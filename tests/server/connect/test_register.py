"""When `locum connect` writes a file or runs a client's own command, and what real clients make of it."""

import json
import shutil
import stat
import sys

import pytest

from locum.bridge.system import files


def test_a_second_run_changes_nothing(user, any_client):
    flags = [any_client, "--allow", "edit", "--root", ".", "--json"]
    first = user.connect(*flags, ANTHROPIC_API_KEY="made-up")
    before = user.file(any_client).stat()
    second = user.connect(*flags, ANTHROPIC_API_KEY="made-up")
    after = user.file(any_client).stat()

    assert json.loads(first.stdout)["status"] == "added"
    assert json.loads(second.stdout)["status"] == "unchanged"
    assert after.st_ino == before.st_ino
    assert after.st_mtime_ns == before.st_mtime_ns


def test_print_shows_the_entry_and_touches_nothing(user):
    user.has_program("codex", 'echo > "$HOME/ran"')
    before = set(user.home.rglob("*"))
    printed = files.parse(user.connect("codex", "--print").stdout, ".toml")
    assert printed["mcp_servers"]["locum"]["command"] == sys.executable
    assert set(user.home.rglob("*")) == before


def test_an_own_command_that_loses_things_may_only_make_a_new_file(user):
    user.has_program("copilot", 'echo "$1 $2" >> "$HOME/calls"')
    user.connect("copilot")
    user.has_config("copilot", user.commented_config("copilot"))
    user.connect("copilot")
    assert (user.home / "calls").read_text() == "mcp add\n"


def test_a_failure_of_the_clients_own_command_is_passed_on(user):
    user.has_program("claude", "echo Blocked by policy >&2; exit 1")
    assert "Blocked by policy" in user.connect("claude", exits=1).stderr
    assert not user.file("claude-code").exists()


def test_the_user_is_told_to_quit_claude_desktop_first_as_it_saves_its_own_copy(user):
    said = user.connect("claude-desktop")
    assert "Quit the app first" in said.stdout + said.stderr
    assert "Restart" not in said.stdout


@pytest.mark.real
@pytest.mark.parametrize(
    ("style", "client", "existing", "show"),
    [
        ("claude", "claude-code", None, "claude mcp get locum"),
        ("claude", "claude-code", '{"mcpServers": {"other": {"command": "other"}}}\n', "claude mcp get locum"),
        ("codex", "codex", None, "codex mcp get locum"),
        ("codex", "codex", "commented", "codex mcp get locum"),
        ("copilot", "copilot", None, "copilot mcp get locum"),
        ("copilot", "copilot", "commented", "copilot mcp get locum"),
        ("gemini", "gemini", None, "gemini mcp list"),
        ("opencode-1", "opencode", None, "opencode mcp list"),
        ("opencode-2", "opencode", None, "opencode debug config --standalone"),
    ],
    ids=lambda value: "existing" if value and "\n" in value else None,
)
def test_a_real_client_reads_its_entry(user, agent_bins, style, client, existing, show):
    # Claude Code comes inside the package that its adapter depends on.
    bundled = agent_bins[style].parent.glob("@anthropic-ai/claude-agent-sdk-*/claude")
    folders = [agent_bins[style], *(each.parent for each in bundled), agent_bins["node"], "/usr/bin", "/bin"]
    user.env |= {"PATH": ":".join(map(str, folders)), "COPILOT_OFFLINE": "true", "OPENCODE_DISABLE_MODELS_FETCH": "1"}
    if existing == "commented":
        existing = user.commented_config(client)
    if existing:
        user.has_config(client, existing.replace("\n", "\r\n")).chmod(0o640)

    user.connect(client)

    if existing:
        saved = user.file(client).read_bytes()
        assert b'"other"' in saved
        assert saved.count(b"\n") == saved.count(b"\r\n")
        assert stat.S_IMODE(user.file(client).stat().st_mode) == 0o640
    program, *args = show.split()
    shown = user.run(shutil.which(program, path=user.env["PATH"]), *args)
    assert "locum.server" in shown.stdout + shown.stderr
    assert "Nothing changed" in user.connect(client).stdout
