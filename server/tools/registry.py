"""Which tools a caller is offered, and running the one that it calls."""

import logging
from dataclasses import dataclass
from typing import Any

from pydantic.json_schema import JsonSchemaValue

from locum.bridge.access import LEVELS, covers
from locum.bridge.errors import LocumError, disk_error, internal_error
from locum.server.core.caller import Caller
from locum.server.core.service import Service
from locum.server.core.turn import Turn
from locum.server.relay.offer import RelayedTool
from locum.server.settings import Settings
from locum.server.tools import changes, delegation, editing, models, reading, running
from locum.server.tools.next_calls import spell_call
from locum.server.tools.relayed import call_relayed
from locum.server.tools.replies import Reply, render_error
from locum.server.tools.tool import Tool, ToolCall

log = logging.getLogger(__name__)

MAX_ARGUMENT_CHARACTERS = 200
MAX_CALL_CHARACTERS = 600
MAX_REFUSAL_CHARACTERS = 120
_IN_ORDER = (*delegation.TOOLS, *models.TOOLS, *changes.TOOLS, *reading.TOOLS, *editing.TOOLS, *running.TOOLS)
TOOLS = {tool.name: tool for tool in _IN_ORDER}


@dataclass(frozen=True)
class ListedTool:
    """A tool as one caller is shown it."""

    name: str
    description: str
    schema: JsonSchemaValue
    read_only: bool
    destructive: bool
    open_world: bool


def is_offered(tool: Tool, settings: Settings, caller: Caller) -> bool:
    if tool.changes_users_folder:
        return not caller.is_sub_agent and covers(caller.allow, "edit")
    if tool.access is None:
        return caller.depth < settings.max_depth
    if not caller.folder or not covers(caller.allow, tool.access):
        return False
    return not tool.needs_repository or caller.folder.is_repository or caller.draft is not None


def tool_names(settings: Settings, caller: Caller) -> tuple[str, ...]:
    return tuple(name for name, tool in TOOLS.items() if is_offered(tool, settings, caller))


def list_tools(service: Service, caller: Caller) -> list[ListedTool]:
    own = [_listed(TOOLS[name], service, caller) for name in tool_names(service.settings, caller)]
    return own + [_listed_relayed(tool) for tool in caller.relayed.values()]


def _listed_relayed(tool: RelayedTool) -> ListedTool:
    return ListedTool(
        name=tool.name,
        description=tool.description,
        schema=tool.schema,
        read_only=tool.read_only,
        destructive=not tool.read_only,
        open_world=True,
    )


def _listed(tool: Tool, service: Service, caller: Caller) -> ListedTool:
    agents = caller.askable_agents(service.registry)
    read_only = tool.read_only
    destructive = tool.destructive
    if tool.starts_agents:
        # Every agent counts, as the one that is asked may ask another.
        read_only = not covers(caller.allow, "edit") and not any(agent.config.may_act_elsewhere for agent in agents)
        destructive = not read_only
    return ListedTool(
        name=tool.name,
        description=tool.description,
        schema=_schema_for(tool, caller, [agent.name for agent in agents]),
        read_only=read_only,
        destructive=destructive,
        open_world=tool.open_world,
    )


def _schema_for(tool: Tool, caller: Caller, agent_names: list[str]) -> JsonSchemaValue:
    """The tool's schema, with only the agents and the access that this caller may name."""
    schema = tool.arguments.flat_schema()
    properties = {name: dict(field) for name, field in schema["properties"].items()}
    if "agent" in properties and agent_names:
        properties["agent"]["enum"] = agent_names
    if "access" in properties:
        properties["access"]["enum"] = [level for level in LEVELS if covers(caller.allow, level)]
        if not caller.is_sub_agent and caller.allow != "shell":
            properties["access"]["description"] = "default read; for more than these, the user must raise `allow`"
    if "draft" in properties and caller.is_sub_agent:
        del properties["draft"]
        properties["cwd"]["description"] = "default: your folder"
    return schema | {"properties": properties}


async def call_tool(call: ToolCall, name: str, args: dict[str, Any]) -> Reply:
    """Run a tool for whoever the token says is calling. An error is a reply too."""
    turn = call.caller.turn
    if not call.caller.is_sub_agent:
        return await _dispatch(call, name, args)
    if turn and turn.is_running:
        with turn.serving_call():
            return await _dispatch_as_step(call, turn, name, args)
    return render_error(LocumError("not_allowed", "Your turn has ended.", "Make no more calls."))


async def _dispatch_as_step(call: ToolCall, turn: Turn, name: str, args: dict[str, Any]) -> Reply:
    step = turn.steps.add("call", _abridge(name, args))
    result = "stopped"
    try:
        reply = await _dispatch(call, name, args)
        result = reply.meta.get("error") or reply.summary
    finally:
        turn.steps.end_call(step, result)
    if name in TOOLS and not TOOLS[name].read_only:
        await turn.save_changed_files()
    if result == "not_allowed":
        turn.add_refusal(f"{step.text[:MAX_REFUSAL_CHARACTERS]} (not allowed)")
    return reply


async def _dispatch(call: ToolCall, name: str, args: dict[str, Any]) -> Reply:
    log.debug("call to %.60s at depth %s", name, call.caller.depth)
    tool = TOOLS.get(name)
    try:
        if call.caller.turn:
            await call.caller.turn.count_call()
        if relayed := call.caller.relayed.get(name):
            return await call_relayed(call, relayed, args)
        if not tool or not is_offered(tool, call.service.settings, call.caller):
            raise _not_offered(name, call)
        return await tool.run(call, args)
    except LocumError as error:
        log.debug("%.60s failed: %s: %s", name, error.kind, error.cause)
        if error.kind == "unknown_conversation":
            return render_error(error)
        return render_error(error, str(args.get("conversation") or "")[:60])
    except OSError as error:
        return render_error(disk_error(error))
    except Exception as error:
        log.exception("%.60s failed", name)
        return render_error(internal_error(error))


def _not_offered(name: str, call: ToolCall) -> LocumError:
    caller = call.caller
    offered = [*tool_names(call.service.settings, caller), *caller.relayed]
    advice = f"Your tools: {', '.join(offered) or 'none'}."
    tool = TOOLS.get(name)
    if tool and tool.changes_users_folder and caller.is_sub_agent:
        return LocumError("not_allowed", "Only the top-level caller applies or undoes changes.", advice)
    if tool and tool.changes_users_folder:
        cause = f"{name} changes the folder, and the `allow` setting (--allow) is {caller.allow}."
        return LocumError("not_allowed", cause, "Have the user run `locum apply ID` or `locum undo ID`.")
    if tool and tool.access is None:
        return LocumError("limit", "You are at the depth limit (`max_depth`), so do the task yourself.", advice)
    if tool and caller.is_sub_agent:
        return LocumError("not_allowed", f"{name} is not granted here: your access is {caller.allow}.", advice)
    return LocumError("bad_input", f"There is no tool {name[:60]!r}.", advice)


def _abridge(name: str, args: dict[str, Any]) -> str:
    short = {
        key[:40]: value[:MAX_ARGUMENT_CHARACTERS] if isinstance(value, str) else value for key, value in args.items()
    }
    return spell_call(name[:60], **short)[:MAX_CALL_CHARACTERS]
