"""Which folder tools each access is offered."""

import json

import pytest

from locum.server.core.caller import Caller
from locum.server.folder.paths import Folder
from locum.server.settings import Settings
from locum.server.tools.registry import TOOLS
from locum.server.tools.registry import tool_names as names_offered


def tools_for(folder, access):
    caller = Caller([folder] if folder else [], access, depth=1)
    return [TOOLS[name] for name in names_offered(Settings.model_construct(max_depth=1), caller)]


def tool_names(project, access):
    return [tool.name for tool in tools_for(Folder.root(project.path, [], []), access)]


READING = ["read_file", "search_files", "show_changes", "show_history"]
EDITING = ["write_file", "edit_file", "move_file", "delete_file"]


@pytest.mark.parametrize(
    ("access", "names"),
    [("none", []), ("read", READING), ("edit", READING + EDITING), ("shell", [*READING, *EDITING, "run_command"])],
)
def test_each_access_adds_its_tools(project, access, names):
    project.git("init", "-q")
    assert tool_names(project, access) == names


def test_only_a_repository_offers_show_changes(project):
    assert tool_names(project, "read") == ["read_file", "search_files"]


def test_no_tool_is_offered_without_a_folder():
    assert tools_for(None, "shell") == []


def test_the_reading_tools_cost_under_1100_bytes(project):
    project.git("init", "-q")
    offered = [
        {"name": tool.name, "description": tool.description, "inputSchema": tool.arguments.flat_schema()}
        for tool in tools_for(Folder.root(project.path, [], []), "read")
    ]
    assert len(json.dumps(offered, separators=(",", ":"))) < 1100
