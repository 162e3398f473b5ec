"""The MCP tasks extension, over HTTP."""

import json
import re

import anyio
import httpx2
import pytest
from harness import TOKEN, fake, steps

pytestmark = pytest.mark.anyio
EXTENSION = "io.modelcontextprotocol/tasks"
VERSION = "2026-07-28"


async def request(url, method, params, *, token=TOKEN, extensions=(EXTENSION,)):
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
    with anyio.fail_after(60):
        while (state := await request(url, "tasks/get", {"taskId": task["taskId"]}))["status"] == "working":
            await anyio.sleep(0.05)
    return state


@pytest.fixture(scope="module")
async def url(shared_user):
    shared_user.configure(agents={"fake": fake(config={"description": "Reviews SQL."})})
    async with shared_user.listening() as (_, url):
        yield url


async def test_the_server_declares_tasks_and_says_what_each_agent_is_for(url):
    discovered = await request(url, "server/discover", {})
    assert EXTENSION in discovered["capabilities"]["extensions"]
    assert discovered["instructions"].endswith("\nfake: Reviews SQL.")


async def test_a_turn_that_outlasts_wait_becomes_a_task_whose_result_is_the_turns(url, tmp_path):
    task = await ask(url, steps(["wait_for", str(tmp_path / "gate")], ["say", "at last"]))
    (tmp_path / "gate").touch()
    result = (await ended(url, task))["result"]
    assert task["resultType"] == "task"
    assert result["_meta"]["locum"]["conversation"] in task["statusMessage"]
    assert result["content"][0]["text"].endswith("\n\nat last")


async def test_a_failed_turn_is_a_completed_task_with_an_error_result(url):
    state = await ended(url, await ask(url, steps(["sleep", 0.5], ["error", {"code": 429}])))
    assert state["status"] == "completed"
    assert state["result"]["isError"]


async def test_cancelling_a_task_stops_its_turn(url, shared_user):
    task = await ask(url, steps(["sleep", 600]))
    await request(url, "tasks/cancel", {"taskId": task["taskId"]})
    assert (await ended(url, task))["status"] == "cancelled"
    assert (await shared_user.json("log", "last"))["status"] == "stopped"


@pytest.mark.parametrize("options", [{"extensions": ()}, {"wait": 0}], ids=["not declared", "no wait"])
async def test_otherwise_the_result_is_running(url, options):
    assert (await ask(url, steps(["sleep", 1]), **options))["_meta"]["locum"]["status"] == "running"


async def test_a_sub_agent_cannot_see_the_users_task(url):
    task = await ask(url, steps(["sleep", 1]))
    text = (await ask(url, steps("report"), wait=60))["content"][0]["text"]
    report = json.loads(text.partition("\n\n")[2])
    token = report["headers"]["Authorization"].split()[1]
    assert (await request(report["url"], "tasks/get", {"taskId": task["taskId"]}, token=token))["code"] == -32601
    assert await request(url, "tasks/get", {"taskId": task["taskId"]}, token=token) == "invalid_token"


async def test_an_unknown_task_is_an_error(url):
    assert (await request(url, "tasks/get", {"taskId": "nothing"}))["code"] == -32602
