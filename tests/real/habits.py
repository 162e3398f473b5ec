"""What the tests know of each real agent, apart from its style: its models, its config file and its own tools."""

import base64
import json
from dataclasses import dataclass

from locum.bridge.style import loader
from locum.bridge.style.canaries import builtin_canaries
from locum.bridge.system import files
from locum.server.audit.mock_model.script import call

CALLER_TOOLS = {"ask_agent", "get_answer", "stop_agent", "list_models", "set_model"}
READING_TOOLS = {"read_file", "search_files", "show_changes", "show_history"}
FOLDER_TOOLS = READING_TOOLS | {"write_file", "edit_file", "run_command"}
PIXEL_BASE64 = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
PIXEL_PNG = base64.b64decode(PIXEL_BASE64)


@dataclass(frozen=True)
class Habits:
    """One real agent, as the canaries set it up."""

    style: str
    budget: int
    """The most bytes for one trivial ask."""
    default: str
    other: str
    other_on_wire: str
    effort: str | None
    """One that the other model has, and not by default."""
    model_file: str
    key_file: str
    reader: tuple[str, dict] | None
    writer: tuple[str, dict]
    shell: tuple[str, dict]
    """Its own tools, with their arguments."""

    @property
    def name(self):
        return loader.built_in()[self.style].agent or self.style

    @property
    def canaries(self):
        return builtin_canaries(self.style)

    @property
    def groups(self):
        return loader.built_in()[self.style].tools.groups

    def read(self, path):
        return _line(self.reader, PATH=str(path))

    def write(self, path):
        return _line(self.writer, PATH=str(path))

    def run(self, command):
        return _line(self.shell, COMMAND=command)


def _line(use, **values):
    tool, arguments = use
    text = json.dumps(arguments)
    for name, value in values.items():
        text = text.replace(name, json.dumps(value)[1:-1])
    return call(tool, **json.loads(text))


_OPENCODE = {
    "budget": 4900,
    "default": "scripted/scripted-small",
    "other": "scripted/scripted-large",
    "other_on_wire": "scripted-large",
    "effort": "high",
    "model_file": ".config/opencode/opencode.json",
    "key_file": ".config/opencode/opencode.json",
}
EVERYONE = [
    Habits(
        "claude",
        budget=5800,
        default="sonnet",
        other="opus",
        other_on_wire="claude-opus",
        effort="low",
        model_file=".claude/settings.json",
        key_file=".claude/settings.json",
        reader=("Read", {"file_path": "PATH"}),
        writer=("Write", {"file_path": "PATH", "content": "written"}),
        shell=("Bash", {"command": "COMMAND"}),
    ),
    Habits(
        "copilot",
        budget=11_700,
        default="scripted/scripted-small",
        other="scripted/scripted-large",
        other_on_wire="scripted-large",
        effort=None,
        model_file=".copilot/settings.json",
        key_file=".copilot/providers.json",
        reader=("view", {"path": "PATH"}),
        writer=("create", {"path": "PATH", "file_text": "written"}),
        shell=("bash", {"command": "COMMAND", "description": "Run it"}),
    ),
    Habits(
        "codex",
        budget=8000,
        default="gpt-6.1-sol",
        other="gpt-6.2-sol",
        other_on_wire="gpt-6.2-sol",
        effort="high",
        model_file=".codex/config.toml",
        key_file=".codex/auth.json",
        reader=None,
        writer=("apply_patch", {"input": "*** Begin Patch\n*** Add File: PATH\n+written\n*** End Patch\n"}),
        shell=("exec_command", {"cmd": "COMMAND", "sandbox_permissions": "require_escalated", "justification": "Test"}),
    ),
    Habits(
        "opencode-2",
        reader=("read", {"path": "PATH"}),
        writer=("write", {"path": "PATH", "content": "written"}),
        shell=("shell", {"command": "COMMAND"}),
        **_OPENCODE,
    ),
    Habits(
        "opencode-1",
        reader=("read", {"filePath": "PATH"}),
        writer=("write", {"filePath": "PATH", "content": "written"}),
        shell=("bash", {"command": "COMMAND"}),
        **_OPENCODE,
    ),
    Habits(
        "gemini",
        budget=6600,
        default="gemini-2.5-pro",
        other="gemini-3.8-flash",
        other_on_wire="gemini-3.8-flash",
        effort=None,
        model_file=".gemini/settings.json",
        key_file=".gemini/.env",
        reader=("read_file", {"file_path": "PATH"}),
        writer=("write_file", {"file_path": "PATH", "content": "written"}),
        shell=("run_shell_command", {"command": "COMMAND"}),
    ),
    Habits(
        "goose",
        budget=4500,
        default="scripted-small",
        other="scripted-large",
        other_on_wire="scripted-large",
        effort=None,
        model_file=".config/goose/config.yaml",
        key_file=".config/goose/secrets.yaml",
        reader=None,
        writer=("write", {"path": "PATH", "content": "written"}),
        shell=("shell", {"command": "COMMAND"}),
    ),
    Habits(
        "qwen",
        budget=10_700,
        default="scripted-small(openai)",
        other="scripted-large(openai)",
        other_on_wire="scripted-large",
        effort="high",
        model_file=".qwen/settings.json",
        key_file=".qwen/settings.json",
        reader=("read_file", {"file_path": "PATH"}),
        writer=("write_file", {"file_path": "PATH", "content": "written"}),
        shell=("run_shell_command", {"command": "COMMAND"}),
    ),
    Habits(
        "kimi",
        budget=4900,
        default="scripted-small",
        other="scripted-large",
        other_on_wire="scripted-large",
        effort=None,
        model_file=".kimi-code/config.toml",
        key_file=".kimi-code/config.toml",
        reader=("Read", {"path": "PATH"}),
        writer=("Write", {"path": "PATH", "content": "written"}),
        shell=("Bash", {"command": "COMMAND"}),
    ),
    Habits(
        "kilo",
        budget=7200,
        default="scripted/scripted-small",
        other="scripted/scripted-large",
        other_on_wire="scripted-large",
        effort="high",
        model_file=".config/kilo/kilo.json",
        key_file=".config/kilo/kilo.json",
        reader=("read", {"filePath": "PATH"}),
        writer=("write", {"filePath": "PATH", "content": "written"}),
        shell=("bash", {"command": "COMMAND"}),
    ),
    Habits(
        "pi",
        budget=4900,
        default="scripted/scripted-small",
        other="scripted/scripted-large",
        other_on_wire="scripted-large",
        effort="high",
        model_file=".pi/agent/settings.json",
        key_file=".pi/agent/models.json",
        reader=("read", {"path": "PATH"}),
        writer=("write", {"path": "PATH", "content": "written"}),
        shell=("bash", {"command": "COMMAND"}),
    ),
]
BY_STYLE = {habits.style: habits for habits in EVERYONE}


def ours(request):
    """Locum's tools among those that the model was offered."""
    offered = [name for name in request.tools if "locum" in name]
    return {tool for tool in CALLER_TOOLS | FOLDER_TOOLS if any(name.endswith(tool) for name in offered)}


def built_in(request):
    """The agent's own tools among them, bar the three of codex that have no switch."""
    names = {
        name.rpartition("__")[2] if request.api_format == "responses" else name
        for name in request.tools
        if "locum" not in name
    }
    no_switch = {"list_mcp_resources", "list_mcp_resource_templates", "read_mcp_resource"}
    return names - no_switch if request.api_format == "responses" else names


def amend(path, **entries):
    """Set top-level keys in one of the user's config files. None removes a key."""
    document = {key: value for key, value in ((files.read(path) or {}) | entries).items() if value is not None}
    path.write_text(files.render(document, path.suffix))


def has_image(request):
    return PIXEL_BASE64[:16] in request.text


def done(result):
    assert result.status == "done", result.text
    return result
