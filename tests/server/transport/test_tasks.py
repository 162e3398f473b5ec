"""The MCP tasks extension, over HTTP."""

import json

import pytest
from harness import fake, steps
from task_client import EXTENSION, ask, ended, request

pytestmark = pytest.mark.anyio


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


async def test_a_task_keeps_its_own_turns_result_when_the_conversation_goes_on(url):
    task = await ask(url, steps(["sleep", 0.5], ["say", "first"]))
    state = await ended(url, task)
    arguments = {"conversation": state["result"]["_meta"]["locum"]["conversation"], "wait": 0.01}
    params = {"name": "ask_agent", "arguments": {"prompt": steps(["sleep", 600]), **arguments}}
    later = await request(url, "tools/call", params)
    await request(url, "tasks/cancel", {"taskId": task["taskId"]})
    assert await ended(url, task) == state
    assert (await request(url, "tasks/get", {"taskId": later["taskId"]}))["status"] == "working"
    await request(url, "tasks/cancel", {"taskId": later["taskId"]})


async def test_a_task_holds_no_answer_once_its_conversation_is_forgotten(url, shared_user):
    task = await ask(url, steps(["sleep", 0.5], ["say", "private"]))
    state = await ended(url, task)
    await shared_user.run("forget", state["result"]["_meta"]["locum"]["conversation"])
    assert (await request(url, "tasks/get", {"taskId": task["taskId"]}))["code"] == -32602
