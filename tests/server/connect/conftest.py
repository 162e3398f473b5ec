"""A user with a home of their own, who runs `locum connect` as a real user would."""

import subprocess
import sys
from pathlib import Path

import pytest

from locum.bridge.system import files

LOCUM = [sys.executable, "-m", "locum.server"]
APPS = "Library/Application Support" if sys.platform == "darwin" else ".config"
# Each client's config file, and the key that holds its servers.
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


class ConnectUser:
    """A home with a project in it, and the commands that run there."""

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

    def has_config(self, client, text):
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

    def command(self, client):
        """The entry's program and arguments, as one list."""
        entry = self.entry(client)
        return [entry["command"], *entry["args"]] if "args" in entry else entry["command"]

    def commented_config(self, client):
        """A config in the client's format, with comments and another server."""
        return TOML if self.file(client).suffix == ".toml" else JSONC


@pytest.fixture
def user(tmp_path):
    return ConnectUser(tmp_path.resolve() / "home")


@pytest.fixture(params=PLACES)
def any_client(request):
    """The name of each client whose file connect edits."""
    return request.param
