"""The MCP server proper: tools/list and tools/call, for both eras of the protocol."""

import itertools
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import anyio
import mcp_types as types
from mcp import MCPError
from mcp.server import Server, ServerRequestContext
from mcp.shared.message import ServerMessageMetadata
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from locum.server import __version__
from locum.server.core.caller import Caller, as_roots, projects
from locum.server.core.service import Service
from locum.server.tools import registry
from locum.server.tools.instructions import instructions
from locum.server.tools.tool import ToolCall
from locum.server.transport import tasks
from locum.server.transport.results import sendable, to_mcp_result

Context = ServerRequestContext[Any]
CALLER_KEY = "locum.caller"
"""The key under which an HTTP request carries its caller."""
ROOTS_SECONDS = 5
MAX_PROGRESS_INTERVAL_SECONDS = 5


def mcp_server(service: Service, user: Caller | None = None) -> Server[Any]:
    """A server for the user's own client, or with no `user` for sub-agents, who get no instructions and no tasks."""
    handlers = _Handlers(service, user)
    server: Server[Any] = Server(
        "locum",
        version=__version__,
        instructions=instructions(user.askable_agents(service.registry)) if user and not user.is_sub_agent else None,
        on_list_tools=handlers.list_tools,
        on_call_tool=handlers.call_tool,
        get_tool_input_schema=lambda _: None,  # No argument travels in a header, so there is nothing to look up.
    )
    if user:
        server.extensions[tasks.EXTENSION] = {}
        server.add_request_handler("tasks/get", tasks.TaskParams, handlers.get_task)
        server.add_request_handler("tasks/cancel", tasks.TaskParams, handlers.cancel_task)
        server.add_request_handler("tasks/update", tasks.TaskParams, handlers.update_task)
    return server


class _Handlers:
    """Answers MCP requests, each for the caller that it comes from."""

    def __init__(self, service: Service, user: Caller | None) -> None:
        self._service = service
        self._user = user
        self._tasks = tasks.McpTasks(service)

    async def list_tools(self, context: Context, _: types.PaginatedRequestParams | None) -> types.ListToolsResult:
        listed = registry.list_tools(self._service, self._caller_of(context))
        return types.ListToolsResult(tools=[_to_mcp_tool(tool) for tool in listed])

    async def call_tool(self, context: Context, params: types.CallToolRequestParams) -> Any:
        """Gives the tool's result, a task, or a request for the client's roots."""
        caller = self._caller_of(context)
        if self._wants_client_roots(context, caller, params.name):
            if _is_modern(context) and not params.input_responses:
                return types.InputRequiredResult(input_requests={"roots": types.ListRootsRequest()})
            if roots := await _client_roots(context, params):
                caller = replace(caller, roots=as_roots(projects(roots), self._service.settings))
        call = ToolCall(self._service, caller)
        async with anyio.create_task_group() as reporting:
            reporting.start_soon(_report_progress, context, call)
            reply = await registry.call_tool(call, params.name, params.arguments or {})
            reporting.cancel_scope.cancel()
        if call.outlasted_by and not caller.is_sub_agent and _takes_tasks(context):
            return self._tasks.create(caller, call.outlasted_by)
        return to_mcp_result(reply)

    async def get_task(self, context: Context, params: tasks.TaskParams) -> dict[str, Any]:
        return await self._tasks.get(self._caller_of(context), params.task_id)

    async def cancel_task(self, context: Context, params: tasks.TaskParams) -> dict[str, Any]:
        self._tasks.cancel(self._caller_of(context), params.task_id)
        return {}

    async def update_task(self, context: Context, params: tasks.TaskParams) -> dict[str, Any]:
        """No task of ours asks for input, so there is nothing to do with any."""
        self._tasks.find(self._caller_of(context), params.task_id)
        return {}

    def _caller_of(self, context: Context) -> Caller:
        caller: Caller | None = context.request.scope[CALLER_KEY] if context.request else self._user
        assert caller
        caller.identity.connected.set()
        return caller

    def _wants_client_roots(self, context: Context, caller: Caller, tool_name: str) -> bool:
        tool = registry.TOOLS.get(tool_name)
        if not (tool and tool.needs_roots) or caller.is_sub_agent or self._service.settings.roots is not None:
            return False
        capabilities = context.session.client_capabilities
        return capabilities is not None and capabilities.roots is not None


def _is_modern(context: Context) -> bool:
    """In the era with no handshake, a server cannot send requests. It has the client repeat its call."""
    return context.protocol_version in MODERN_PROTOCOL_VERSIONS


def _takes_tasks(context: Context) -> bool:
    capabilities = context.session.client_capabilities
    return _is_modern(context) and capabilities is not None and tasks.EXTENSION in (capabilities.extensions or {})


def _to_mcp_tool(tool: registry.ListedTool) -> types.Tool:
    hints = types.ToolAnnotations(
        read_only_hint=tool.read_only, destructive_hint=tool.destructive, open_world_hint=tool.open_world
    )
    return types.Tool(name=tool.name, description=tool.description, input_schema=tool.schema, annotations=hints)


async def _report_progress(context: Context, call: ToolCall) -> None:
    for count in itertools.count(1):
        await anyio.sleep(min(count, MAX_PROGRESS_INTERVAL_SECONDS))
        await context.session.report_progress(count, None, sendable(call.doing()))


async def _client_roots(context: Context, params: types.CallToolRequestParams) -> list[Path]:
    if _is_modern(context):
        result = (params.input_responses or {}).get("roots")
    else:
        result = await _request_roots(context)
    if not isinstance(result, types.ListRootsResult):
        return []
    return [Path(unquote(urlsplit(str(root.uri)).path)) for root in result.roots]


async def _request_roots(context: Context) -> types.ListRootsResult | None:
    alongside = ServerMessageMetadata(related_request_id=context.request_id)
    try:
        with anyio.fail_after(ROOTS_SECONDS):
            return await context.session.send_request(types.ListRootsRequest(), types.ListRootsResult, None, alongside)
    except (MCPError, ValueError, TimeoutError):
        return None
