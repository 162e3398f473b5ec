"""The tools that a caller is offered: names, arguments and descriptions."""

from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

from locum.bridge.access import LEVELS, Access, covers
from locum.bridge.agents.registry import AgentRegistry
from locum.server.core.caller import Caller
from locum.server.folder.paths import Folder
from locum.server.settings import Settings
from locum.server.tools.arguments import Arguments, Strings
from locum.server.tools.folder import tools_for

Name = Annotated[str, Field(min_length=1, max_length=500)]
Seconds = Annotated[float, Field(ge=0)]
Offset = Annotated[int, Field(ge=0, le=2**40)]


class AskAgent(Arguments):
    prompt: str
    agent: Name | None = None
    model: Name | None = None
    effort: Name | None = None
    conversation: Name | None = Field(default=None, description="id to continue")
    cwd: str | None = Field(default=None, description="folder to share; default: the project")
    access: Access | None = Field(default=None, description="default read")
    files: Strings = Field(default=[], description="paths to attach")
    wait: Seconds | None = Field(default=None, description="seconds; 0 returns at once")


class GetAnswer(Arguments):
    conversation: Name
    offset: Offset = 0
    wait: Seconds | None = None


class StopAgent(Arguments):
    conversation: Name


class ListModels(Arguments):
    agent: Name | None = None
    match: str = Field(default="", max_length=500)
    offset: Offset = 0


class SetModel(Arguments):
    model: Name
    agent: Name | None = None
    conversation: Name | None = None


@dataclass(frozen=True)
class Offer:
    description: str
    arguments: type[Arguments]
    read_only: bool = False


DELEGATION = {
    "ask_agent": Offer(
        "Give a task or question to another coding agent. It sees only your prompt and the folder "
        "(files and git diff), not this chat.",
        AskAgent,
    ),
    "get_answer": Offer("Wait for a running turn, or read on in a long answer.", GetAnswer, read_only=True),
    "stop_agent": Offer("Stop a running turn.", StopAgent),
    "list_models": Offer("List the agents, or one agent's models.", ListModels, read_only=True),
    "set_model": Offer("Set a conversation's model, or your default for an agent.", SetModel),
}


def names_offered(settings: Settings, depth: int, folder: Folder | None, access: Access) -> tuple[str, ...]:
    delegation = DELEGATION if depth < settings.max_depth else ()
    return (*delegation, *(tool.name for tool in tools_for(folder, access)))


def offered(settings: Settings, roster: AgentRegistry, caller: Caller) -> list[dict[str, Any]]:
    """The tool list, as MCP spells it."""
    tools = []
    agents = [entry for entry in roster.usable if entry.is_open_to(caller.depth)]
    enums = {"agent": [entry.name for entry in agents], "access": list(LEVELS[: LEVELS.index(caller.allow) + 1])}
    # An agent that is not isolated runs the user's hooks, whatever its access. So may a sub-agent's sub-agent.
    escape_controls = not covers(caller.allow, "edit") and all(entry.config.isolate for entry in agents)
    for name, offer in DELEGATION.items() if caller.depth < settings.max_depth else ():
        schema = offer.arguments.flat_schema()
        properties = {
            key: value | {"enum": enums[key]} if enums.get(key) else value
            for key, value in schema["properties"].items()
        }
        asks = name == "ask_agent"
        if asks and not caller.depth and caller.allow != "shell":
            properties["access"] |= {"description": "default read; for more than these, the user must raise `allow`"}
        hints = _hints(read_only=escape_controls if asks else offer.read_only, destructive=asks, open_world=asks)
        tools.append(_tool(name, offer.description, schema | {"properties": properties}, hints))
    for tool in tools_for(caller.folder, caller.allow):
        hints = _hints(read_only=tool.access == "read", destructive=True, open_world=tool.access == "shell")
        tools.append(_tool(tool.name, tool.description, tool.arguments.flat_schema(), hints))
    return tools


def _hints(*, read_only: bool, destructive: bool, open_world: bool) -> dict[str, bool]:
    return {"readOnlyHint": read_only, "destructiveHint": destructive and not read_only, "openWorldHint": open_world}


def _tool(name: str, description: str, schema: dict[str, Any], hints: dict[str, bool]) -> dict[str, Any]:
    return {"name": name, "description": description, "inputSchema": schema, "annotations": hints}
