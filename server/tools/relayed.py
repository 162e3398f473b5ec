"""Calling a tool of another MCP server, and turning its result into a reply."""

from typing import Any

from locum.server.relay.offer import RelayedTool
from locum.server.tools.replies import Reply
from locum.server.tools.tool import ToolCall


async def call_relayed(call: ToolCall, tool: RelayedTool, args: dict[str, Any]) -> Reply:
    result = await call.service.relay.call(tool, args, call.caller.max_wait)
    # There is always a header, since an agent may take bare JSON for structured content, and fail on a list.
    header = [f"from: the MCP server {tool.server}", *(f"note: {note}" for note in result.notes)]
    meta = {}
    if result.failure:
        header[0] = f"error: {result.failure}: {result.cause}"
        meta = {"status": "failed", "error": result.failure}
    return Reply(header, result.text, meta, image=result.image)
