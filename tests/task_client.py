"""A client of the MCP tasks extension over HTTP, in plain requests."""

import json
import re

import anyio
import httpx2
from harness import TOKEN

EXTENSION = "io.modelcontextprotocol/tasks"
VERSION = "2026-07-28"


async def request(url, method, params, *, token=TOKEN, extensions=(EXTENSION,)):
    """The result of one request, or its error."""
    meta = {
        "io.modelcontextprotocol/protocolVersion": VERSION,
        "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "1"},
        "io.modelcontextprotocol/clientCapabilities": {"extensions": dict.fromkeys(extensions, {})},  # noqa: RUF024
    }
    headers = {
        "Authorization": f"Bearer {token}",
        "Accept": "application/json, text/event-stream",
        "MCP-Protocol-Version": VERSION,
        "Mcp-Method": method,
        "Mcp-Name": params.get("name") or params.get("taskId", ""),
    }
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params | {"_meta": meta}}
    async with httpx2.AsyncClient(trust_env=False, timeout=60) as http:
        text = (await http.post(url, json=body, headers=headers)).text
    events = re.findall(r"^data: (.+?)\r?$", text, re.MULTILINE)
    response = json.loads(events[-1] if events else text)
    return response.get("result") or response["error"]


async def ask(url, prompt, wait=0.01, **options):
    params = {"name": "ask_agent", "arguments": {"prompt": prompt, "wait": wait}}
    return await request(url, "tools/call", params, **options)


async def ended(url, task):
    """The last state of a task."""
    with anyio.fail_after(60):
        while (state := await request(url, "tasks/get", {"taskId": task["taskId"]}))["status"] == "working":
            await anyio.sleep(0.05)
    return state
