"""The MCP server proper: tools/list and tools/call, for both eras of the protocol."""

import itertools
import json
from contextlib import suppress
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
from locum.server.tools import registry as offers
from locum.server.tools.delegation import Call, call_tool
from locum.server.tools.replies import Reply

Context = ServerRequestContext[Any]
CALLER = "locum.caller"
"""The key under which an HTTP request carries its caller."""
ROOTS_SECONDS = 5


def mcp_server(live: Service, on_stdio: Caller) -> Server[Any]:
    def caller_of(context: Context) -> Caller:
        return context.request.scope[CALLER] if context.request else on_stdio

    async def on_list_tools(context: Context, _: types.PaginatedRequestParams | None) -> types.ListToolsResult:
        caller = caller_of(context)
        caller.listed.set()
        return types.ListToolsResult.model_validate({"tools": offers.offered(live.settings, live.roster, caller)})

    async def on_call_tool(
        context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        caller = caller_of(context)
        caller.listed.set()
        if params.name == "ask_agent" and not caller.depth and live.settings.roots is None and _has_roots(context):
            if context.protocol_version in MODERN_PROTOCOL_VERSIONS and not params.input_responses:
                return types.InputRequiredResult(input_requests={"roots": types.ListRootsRequest()})
            if named := await _client_roots(context, params):
                caller = replace(caller, roots=as_roots(projects(named), live.settings))
        call = Call(live, caller)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(_report_progress, context, call)
            reply = await call_tool(call, params.name, params.arguments or {})
            tasks.cancel_scope.cancel()
        return _result(reply)

    return Server(
        "locum",
        version=__version__,
        on_list_tools=on_list_tools,
        on_call_tool=on_call_tool,
        get_tool_input_schema=lambda _: None,  # No argument travels in a header, so there is nothing to look up.
    )


def _result(reply: Reply) -> types.CallToolResult:
    # A file's name or an agent's words can hold what is not Unicode, which the transport cannot send.
    text, facts = json.loads(json.dumps([reply.text, reply.facts], ensure_ascii=False).encode(errors="replace"))
    content, meta = types.TextContent(text=text), {"locum": facts} if facts else None
    return types.CallToolResult(content=[content], is_error=reply.failed, _meta=meta)


async def _report_progress(context: Context, call: Call) -> None:
    for count in itertools.count(1):
        await anyio.sleep(min(count, 5))
        await context.session.report_progress(count, None, call.doing().encode(errors="replace").decode())


def _has_roots(context: Context) -> bool:
    capabilities = context.session.client_capabilities
    return bool(capabilities and capabilities.roots is not None)


async def _client_roots(context: Context, params: types.CallToolRequestParams) -> list[Path]:
    result = (params.input_responses or {}).get("roots")
    if context.protocol_version not in MODERN_PROTOCOL_VERSIONS:
        with suppress(MCPError, ValueError), anyio.move_on_after(ROOTS_SECONDS):
            alongside = ServerMessageMetadata(related_request_id=context.request_id)
            result = await context.session.send_request(
                types.ListRootsRequest(), types.ListRootsResult, None, alongside
            )
    roots = result.roots if isinstance(result, types.ListRootsResult) else []
    return [Path(unquote(urlsplit(str(root.uri)).path)) for root in roots]
