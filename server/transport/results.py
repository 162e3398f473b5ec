"""From a tool's reply to an MCP result."""

import json
from typing import Any

import mcp_types as types

from locum.server.tools.replies import Reply


def to_mcp_result(reply: Reply) -> types.CallToolResult:
    meta = {"locum": sendable(reply.meta)} if reply.meta else None
    content: list[types.ContentBlock] = [types.TextContent(text=sendable(reply.text))]
    if reply.image:
        content.append(types.ImageContent(data=reply.image.base64, mime_type=reply.image.mime_type))
    return types.CallToolResult(content=content, is_error=reply.is_error, _meta=meta)


def sendable(value: Any) -> Any:
    """A file's name or an agent's words can hold what is not Unicode, which the transport cannot send."""
    return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
