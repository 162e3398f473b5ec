"""`locum connect`, run as a user runs it, in a home of its own."""

import json
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from locum.bridge.system import files
from locum.server.connect import jsonc

LOCUM = [sys.executable, "-m", "locum.server"]
SERVE = ["-P", "-m", "locum.server", "serve"]
APPS = "Library/Application Support" if sys.platform == "darwin" else ".config"
PLACES = {
    "claude-code": (".claude.json", "mcpServers"),
    "claude-desktop": (f"{APPS}/Claude/claude_desktop_config.json", "mcpServers"),
    "codex": (".codex/config.toml", "mcp_servers"),
    "copilot": (".copilot/mcp-config.json", "mcpServers"),
    "vscode": (f"{APPS}/Code/User/mcp.json", "servers"),
    "cursor": (".cursor/mcp.json", "mcpServers"),
    "zed": (".config/zed/settings.json", "context_servers"),
    "gemini": (".gemini/settings.json", "mcpServers"),
    "opencode": (".config/opencode/opencode.json", "mcp"),
}
JSONC = """\
// Mine.
{
\t"note": "a // b, \\" }", /* tricky */
\t"mcpServers": {
\t\t"other": {"command": "other", "env": {"KEY": "$HOME"}} // keep
\t},
}
"""
TOML = """\
# Mine.
model = "mine" # keep

# About the other.
[mcp_servers.other]
command = "other"

[history]
persistence = "none"
"""


class User:
    def __init__(self, home: Path):
        self.home = home
        self.project = home / "project"
        self.project.mkdir(parents=True)
        self.env = {"HOME": str(home), "PATH": str(home / "bin")}

    def run(self, *argv, cwd=None, **env):
        return subprocess.run(
            argv,
            env=self.env | env,
            cwd=cwd or self.project,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )

    def connect(self, *args, exits=0, **options):
        result = self.run(*LOCUM, "connect", *args, **options)
        assert result.returncode == exits, result.stderr
        assert "Traceback" not in result.stderr
        return result

    def file(self, client):
        return self.home / PLACES[client][0]

    def has(self, client, text):
        self.file(client).parent.mkdir(parents=True, exist_ok=True)
        self.file(client).write_bytes(text.encode())
        return self.file(client)

    def has_program(self, name, script):
        program = self.home / "bin" / name
        program.parent.mkdir(exist_ok=True)
        program.write_text(f"#!/bin/sh\n{script}\n")
        program.chmod(0o755)

    def entry(self, client):
        return files.read(self.file(client))[PLACES[client][1]]["locum"]


@pytest.fixture
def user(tmp_path):
    return User(tmp_path.resolve() / "home")


def words(entry):
    return [entry["command"], *entry["args"]] if "args" in entry else entry["command"]


@pytest.mark.parametrize("client", PLACES)
def test_a_client_gets_the_flags_and_no_secret_and_a_second_run_changes_nothing(user, client):
    flags = [client, "--allow", "edit", "--root", ".", "--json"]
    secrets = {"ANTHROPIC_API_KEY": "s3cret", "HTTPS_PROXY": "http://me:s3cret@proxy.invalid", "LOCUM_TOKEN": "s3cret"}
    first = user.connect(*flags, **secrets)
    before = user.file(client).stat()
    second = user.connect(*flags, **secrets)
    after = user.file(client).stat()

    assert words(user.entry(client))[:9] == [sys.executable, *SERVE, "--allow", "edit", "--root", str(user.project)]
    assert "s3cret" not in user.file(client).read_text() + first.stdout
    assert [json.loads(each.stdout)["status"] for each in (first, second)] == ["added", "unchanged"]
    assert (before.st_ino, before.st_mtime_ns) == (after.st_ino, after.st_mtime_ns)


@pytest.mark.parametrize(
    ("client", "key", "per_second"),
    [("codex", "tool_timeout_sec", 1), ("zed", "timeout", 1)]
    + [(client, "timeout", 1000) for client in ("copilot", "gemini", "opencode")],
)
def test_the_wait_is_raised_and_stays_short_of_the_timeout(user, client, key, per_second):
    user.connect(client)
    entry = user.entry(client)
    assert words(entry)[-2] == "--wait"
    assert 45 < int(words(entry)[-1]) < entry[key] / per_second


@pytest.mark.parametrize(("client", "text"), [("gemini", JSONC), ("codex", TOML)], ids=["jsonc", "toml"])
def test_comments_line_ends_a_mark_the_mode_and_a_link_all_survive(user, client, text):
    file = user.has(client, "\ufeff" + text.replace("\n", "\r\n"))
    target = file.rename(user.home / f"dotfile{file.suffix}")
    target.chmod(0o640)
    file.symlink_to(target)

    user.connect(client)

    saved = target.read_bytes().decode()
    remaining = iter(saved.replace("}}, //", "}} //").removeprefix("\ufeff").split("\r\n"))
    assert all(line in remaining for line in text.splitlines())
    assert saved.startswith("\ufeff") and saved.count("\n") == saved.count("\r\n")
    assert file.is_symlink() and stat.S_IMODE(target.stat().st_mode) == 0o640
    assert user.entry(client)["command"] == sys.executable


def test_new_toml_keys_come_between_no_comment_and_its_subject(user):
    file = user.has("codex", f"#:schema mine.json\n{TOML}")
    user.connect("codex")
    assert file.read_text().startswith("#:schema mine.json\n") and TOML in file.read_text()


def test_new_flags_replace_the_command_and_keep_what_the_user_added(user):
    file = user.has(
        "codex",
        '[mcp_servers.locum]\ncommand = "old"\nargs = ["--allow", "shell"]\ntool_timeout_sec = 9000 # long\n'
        'env_vars = [\n  "MINE", # why\n]\nenv = { A = "b" }\nsupports_parallel_tool_calls = false\n',
    )
    assert "Updated" in user.connect("codex").stdout
    entry = user.entry("codex")
    assert words(entry) == [sys.executable, *SERVE, "--wait", "540"]
    assert (entry["env"], entry["env_vars"][0], entry["tool_timeout_sec"]) == ({"A": "b"}, "MINE", 9000)
    assert entry["supports_parallel_tool_calls"] is False
    assert "# long" in file.read_text() and "# why" in file.read_text()


@pytest.mark.parametrize(
    ("client", "text"),
    [
        ("cursor", ""),
        ("cursor", "// Nothing yet."),
        ("cursor", '{"mcpServers": null}'),
        ("cursor", '{"mcpServers": {"a": {}}, "mcpServers": {/* the last counts */}}'),
        ("codex", 'mcp_servers = { other = { command = "other" } }'),
        ("codex", 'mcp_servers.other.command = "other"\nmodel = "mine"\n'),
        ("codex", "[mcp_servers.a]\n[history]\n[mcp_servers.b]\n"),
        ("codex", '[mcp_servers.locum.env]\nA = "b"\n'),
    ],
)
def test_an_unusual_layout_gets_its_entry(user, client, text):
    user.has(client, text)
    user.connect(client)
    assert user.entry(client)["command"] == sys.executable


@pytest.mark.parametrize(
    ("client", "text"),
    [
        ("cursor", '{"mcpServers": {'),
        ("cursor", "/* never closed"),
        ("cursor", "[]"),
        ("cursor", '{"mcpServers": []}'),
        ("cursor", '{"mcpServers": {"locum": {"url": "http://127.0.0.1:8765/mcp"}}}'),
        ("codex", "model = "),
        ("opencode", '{"mcp": {"servers": {"locum": {"type": "local", "command": ["old"]}}}}'),
    ],
)
def test_a_file_that_cannot_take_the_entry_is_named_and_left_alone(user, client, text):
    file = user.has(client, text)
    assert str(file) in user.connect(client, exits=2).stderr
    assert file.read_text() == text
    assert list(file.parent.iterdir()) == [file]


def test_print_shows_the_entry_and_touches_nothing(user):
    user.has_program("codex", 'echo > "$HOME/ran"')
    before = set(user.home.rglob("*"))
    printed = files.parse(user.connect("codex", "--print").stdout, ".toml")
    assert printed["mcp_servers"]["locum"]["command"] == sys.executable
    assert set(user.home.rglob("*")) == before


def test_goose_gets_a_snippet(user):
    entry = yaml.safe_load(user.connect("goose").stdout)["extensions"]["locum"]
    assert (entry["type"], entry["cmd"], entry["args"][:4]) == ("stdio", sys.executable, SERVE)
    assert not (user.home / ".config").exists()


def test_a_client_that_strips_the_environment_is_given_names(user):
    for client in ("codex", "gemini"):
        user.connect(client, GROQ_API_KEY="made-up", BANK_API_KEY="made-up")
    names = set(user.entry("codex")["env_vars"])
    assert {"LOCUM_SUB_AGENT", "ANTHROPIC_API_KEY", "GROQ_API_KEY", "HTTPS_PROXY", "XDG_CONFIG_HOME"} <= names
    assert "BANK_API_KEY" not in names
    assert user.entry("gemini")["env"] == {"GROQ_API_KEY": "$GROQ_API_KEY"}


def test_the_config_in_force_is_passed_on_as_an_absolute_path(user):
    (user.project / "mine.toml").touch()
    user.connect("opencode", LOCUM_CONFIG="mine.toml")
    assert user.entry("opencode")["environment"] == {"LOCUM_CONFIG": str(user.project / "mine.toml")}


def test_a_desktop_app_gets_a_path_and_a_root_that_is_never_home(user):
    for outside in (user.home, "/"):
        assert "--root" in user.connect("claude-desktop", cwd=outside, exits=2).stderr
    user.connect("claude-desktop", PATH=f".:{user.home}/bin")
    entry = user.entry("claude-desktop")
    assert entry["args"][-2:] == ["--root", str(user.project)]
    assert entry["env"]["PATH"].startswith(f"{user.home}/bin")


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


def test_a_wrong_call_says_what_would_work(user):
    assert "claude-desktop, codex" in user.connect("emacs", exits=2).stderr
    assert "not a folder" in user.connect("codex", "--root", "missing", exits=2).stderr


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
    user.has("zed", "{")
    user.connect("cursor")
    states = {each["client"]: each["state"] for each in json.loads(user.connect("--json").stdout)}
    assert states.items() >= {"codex": "not connected", "zed": "unreadable", "cursor": "connected"}.items()
    assert "claude-desktop" not in states


def test_an_own_command_that_loses_things_may_only_make_a_new_file(user):
    user.has_program("copilot", 'echo "$1 $2" >> "$HOME/calls"')
    user.connect("copilot")
    user.has("copilot", JSONC)
    user.connect("copilot")
    assert (user.home / "calls").read_text() == "mcp add\n"


def test_a_failure_of_the_clients_own_command_is_passed_on(user):
    user.has_program("claude", "echo Blocked by policy >&2; exit 1")
    assert "Blocked by policy" in user.connect("claude", exits=1).stderr
    assert not user.file("claude-code").exists()


TEXT = st.text("ab/*\"'\\{}[],: \n", max_size=6)
VALUES = st.recursive(st.none() | st.integers() | TEXT, lambda each: st.lists(each) | st.dictionaries(TEXT, each))
GAPS = st.sampled_from(["", " ", "\n", '/* "}, */', "// ',{\n", "/*\n*/"])


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.dictionaries(TEXT, VALUES, max_size=3), st.data())
def test_putting_a_value_in_any_json_changes_only_that_value(table, data):
    key = data.draw(st.sampled_from([*table, "new"]))
    pieces = json.JSONEncoder().iterencode({"outer": table})
    text = "".join(piece + data.draw(GAPS) for piece in pieces)
    edited = jsonc.put(text, ["outer", key], {"x": ["y"]})
    assert files.parse(edited, ".json") == {"outer": table | {key: {"x": ["y"]}}}
    remaining = iter(edited)
    assert key in table or all(character in remaining for character in text)


@pytest.mark.real
@pytest.mark.parametrize(
    ("style", "client", "existing", "show"),
    [
        ("claude", "claude-code", None, "claude mcp get locum"),
        ("claude", "claude-code", '{"mcpServers": {"other": {"command": "other"}}}\n', "claude mcp get locum"),
        ("codex", "codex", None, "codex mcp get locum"),
        ("codex", "codex", TOML, "codex mcp get locum"),
        ("copilot", "copilot", None, "copilot mcp get locum"),
        ("copilot", "copilot", JSONC, "copilot mcp get locum"),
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
    if existing:
        user.has(client, existing.replace("\n", "\r\n")).chmod(0o640)

    user.connect(client)

    if existing:
        saved = user.file(client).read_bytes()
        assert b'"other"' in saved and saved.count(b"\n") == saved.count(b"\r\n")
        assert stat.S_IMODE(user.file(client).stat().st_mode) == 0o640
    program, *args = show.split()
    shown = user.run(shutil.which(program, path=user.env["PATH"]), *args)
    assert "locum.server" in shown.stdout + shown.stderr
    assert "Nothing changed" in user.connect(client).stdout
