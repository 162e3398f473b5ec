"""Relayed servers, through a running Locum: who gets their tools, and what each fault of theirs comes to."""

import json
import subprocess
import sys

import anyio
import fake_mcp_server
import psutil
import pytest
from fake_mcp_server import config, serving_http
from harness import alive, delegate, fake, steps, until
from pydantic import ValidationError

from locum.bridge.agents.config import AgentConfig, McpServerConfig
from locum.bridge.errors import describe_faults
from locum.bridge.progress import Progress
from locum.server.relay.relay import Relay
from locum.server.settings import Settings

pytestmark = pytest.mark.anyio

SECRET = "made-up-docs-secret"
HELLO = ["call", "docs_echo", {"text": "hello"}]
REPORT = ["call", "docs_report", {}]


def with_servers(**servers):
    return fake(config={"mcp_servers": servers})


def give(user, settings=None, **servers):
    user.configure(agents={"fake": with_servers(**servers), "other": fake()}, **(settings or {}))


def relayed(report):
    return {tool["name"]: tool for tool in report["tools"] if tool["name"].startswith("docs_")}


def said(result):
    """The answer, without the header of each relayed result."""
    return result.answer.replace("from: the MCP server docs\n\n", "")


async def server_report(locum, **arguments):
    return json.loads(said(await locum.ask(steps(REPORT), **arguments)))


def has(log, line):
    return log.exists() and line in log.read_text()


@pytest.fixture(scope="module")
def shared_user(new_user):
    user = new_user()
    user.env |= {"OTHER_API_KEY": "made-up-other-key", "LANG": "C.UTF-8", "LOCUM_TOKEN": "made-up-own-token"}
    docs = config(env={"DOCS_KEY": SECRET})
    writer = with_servers(docs=docs | {"tools": ["erase", "report", "absent"]})
    user.configure(agents={"fake": with_servers(docs=docs), "writer": writer, "other": fake()})
    return user


async def test_the_read_only_tools_of_every_page_are_offered_and_the_rest_are_named(shared):
    result = await shared.ask(steps("report"))
    assert set(relayed(result.report)) == {f"docs_{name}" for name in fake_mcp_server.TOOLS if name != "erase"}
    assert "note: Left out of the MCP server docs: erase (not marked read-only" in result.head


async def test_tools_is_an_allow_list_that_can_name_a_tool_that_writes(shared):
    result = await shared.ask(steps("report"), agent="writer")
    hints = {name: tool["annotations"]["readOnlyHint"] for name, tool in relayed(result.report).items()}
    assert hints == {"docs_erase": False, "docs_report": True}
    assert "absent (named in `tools`, but the server has no such tool)" in result.head
    assert said(await shared.ask(steps(["call", "docs_erase", {}]), agent="writer")) == "erased\n"


@pytest.mark.parametrize(("agent", "tool"), [("other", "docs_echo"), ("fake", "docs_erase"), ("writer", "docs_echo")])
async def test_a_forced_call_to_a_tool_that_is_not_offered_is_refused(shared, agent, tool):
    result = await shared.ask(steps(["call", tool, {"text": "hello"}]), agent=agent)
    assert f"There is no tool '{tool}'" in result.answer


async def test_neither_a_caller_nor_another_agent_is_offered_anything(shared):
    await shared.ask(steps(HELLO))
    assert relayed((await shared.ask(steps("report"), agent="other")).report) == {}
    assert "docs_echo" not in await shared.tools()
    assert (await shared.call("docs_echo", text="hello")).error == "bad_input"


async def test_sub_agents_may_not_ask_an_agent_that_has_servers(shared):
    result = await shared.ask(steps(delegate(HELLO, agent="fake")), agent="other")
    assert "Sub-agents may not ask fake" in result.answer


@pytest.mark.parametrize(("tools", "read_only"), [(None, True), (["erase"], False)])
async def test_ask_agent_is_read_only_unless_tools_are_named(user, tools, read_only):
    give(user, docs=config(tools=tools))
    async with user.stdio() as locum:
        assert (await locum.tools())["ask_agent"].annotations.read_only_hint is read_only


async def test_the_server_gets_its_own_secret(shared):
    server = await server_report(shared)
    assert psutil.Process(server["pid"]).environ()["DOCS_KEY"] == SECRET


async def test_the_server_gets_the_users_variables_without_their_secrets(shared):
    env = (await server_report(shared))["env"]
    assert env["LANG"] == "C.UTF-8"
    assert not {"OTHER_API_KEY", "LOCUM_TOKEN"} & set(env)


async def test_the_server_runs_beside_the_config_file(shared, shared_user):
    assert (await server_report(shared))["cwd"] == str(shared_user.config.parent)


async def test_the_agent_never_sees_the_servers_secret(shared):
    assert (await server_report(shared))["env"]["DOCS_KEY"] == "[secret]"
    assert SECRET not in await shared.whole(await shared.ask(steps("report")))


async def test_a_call_is_a_step_with_its_arguments_and_its_outcome(shared):
    failure = {"content": [{"type": "text", "text": "No such page."}], "isError": True}
    result = await shared.ask(steps(HELLO, ["call", "docs_give", {"result": failure}], ["call", "docs_echo", {}]))
    assert "No such page." in result.answer
    assert "The MCP server docs refused the request. The error: Missing 'text'." in result.answer
    calls = [line for line in (await shared.get(result, show="steps")).text.splitlines() if "docs_" in line][-3:]
    assert 'docs_echo(text="hello")' in calls[0]
    assert "tool_error" in calls[1]
    assert "server_error" in calls[2]


async def test_calls_count_towards_max_steps(user):
    give(user, {"max_steps": 2}, docs=config())
    async with user.stdio() as locum:
        result = await locum.ask(steps(HELLO, HELLO, HELLO))
    assert result.status == "cut"
    assert result.answer.count("hello") == 2


async def test_ten_megabytes_are_cut_to_a_page_that_says_so(shared):
    result = await shared.ask(steps(["call", "docs_echo", {"text": "0123456789", "times": 10**6}]))
    assert "only the first 17,000 of 10,000,000 bytes" in result.answer
    assert len(result.answer) < 18_000


@pytest.mark.parametrize("ending", ["input closed", "killed"])
async def test_a_server_starts_on_first_need_is_shared_and_ends_with_locum(user, tmp_path, ending):
    docs = config(log=str(tmp_path / "log"))
    user.configure(agents={"fake": with_servers(docs=docs), "twin": with_servers(docs=docs), "other": fake()})
    async with user.stdio() as locum:
        await locum.ask(steps("echo"), agent="other")
        await locum.call("list_models", agent="fake")
        assert not (tmp_path / "log").exists()
        [pid] = {(await server_report(locum, agent=agent))["pid"] for agent in ("fake", "fake", "twin")}
        server = psutil.Process(pid)
        if ending == "killed":
            locum.process.kill()
    await until(lambda: not alive([server]))


@pytest.mark.parametrize(
    ("broken", "cause"),
    [
        ({"command": ["no-such-program"]}, "cannot run no-such-program"),
        (config(crash="Bad key", env={"DOCS_KEY": SECRET}), "exited with status 1. Its output ends: Bad key [secret]"),
        (config(endless=True), "sent a list of tools that has no end"),
    ],
    ids=["missing", "crashes", "endless list"],
)
async def test_a_server_that_fails_to_start_is_named_to_the_caller_and_to_the_agent(user, broken, cause):
    give(user, broken=broken, docs=config())
    async with user.stdio() as locum:
        result = await locum.ask(steps(HELLO, "echo"))
    assert result.status == "done"
    assert "note: The agent had no tools from the MCP server broken, which " in result.head
    assert cause in result.head
    assert said(result).startswith("hello\n")
    assert "The tools of broken are unavailable" in result.answer


async def test_a_turn_that_waits_for_a_server_says_so_and_holds_up_no_other(user):
    give(user, docs=config(deaf=True))
    async with user.stdio() as locum:
        waiting = await locum.begin(steps(HELLO), "starting the MCP server docs")
        assert (await locum.ask(steps(["say", "free"]), agent="other")).answer == "free"
        assert (await locum.stop(waiting)).status == "stopped"


async def test_a_server_that_dies_fails_that_call_and_starts_again_for_the_next(shared):
    result = await shared.ask(steps(["call", "docs_die", {}], HELLO))
    assert "error: server_error: The MCP server docs exited with status 3." in result.answer
    assert result.answer.endswith("hello\n")


async def test_a_message_past_the_limit_fails_that_call_alone(shared):
    result = await shared.ask(steps(["call", "docs_echo", {"text": "0123456789", "times": 4 * 10**6}], HELLO))
    assert "The MCP server docs sent a message of over 32 MiB." in result.answer
    assert result.answer.endswith("hello\n")


async def test_stopping_a_turn_cancels_its_call_and_not_that_of_another(user, tmp_path):
    log = tmp_path / "log"
    give(user, docs=config(log=str(log)))
    wait = steps(["call", "docs_wait_for", {"path": str(tmp_path / "go")}], HELLO)
    async with user.stdio() as locum:
        stopped = await locum.ask(wait, wait=0)
        spared = await locum.ask(wait, wait=0)
        await until(lambda: log.exists() and log.read_text().count("wait_for") == 2, seconds=60)
        assert (await locum.stop(stopped)).status == "stopped"
        await until(lambda: has(log, "notifications/cancelled"))
        (tmp_path / "go").touch()
        assert said(await locum.get(spared)) == "waited\nhello\n"
    assert log.read_text().count("notifications/cancelled") == 1
    assert log.read_text().count("initialize ") == 1


async def test_a_call_that_hangs_times_out_and_a_frozen_server_is_replaced(user, tmp_path):
    patient = config()
    user.configure(agents={"fake": with_servers(docs=patient), "hasty": with_servers(docs=patient | {"timeout": 0.2})})
    async with user.stdio() as locum:
        frozen = psutil.Process((await server_report(locum))["pid"])
        result = await locum.ask(steps(["call", "docs_freeze", {"path": str(tmp_path / "never")}]), agent="hasty")
        assert "error: timeout: The MCP server docs did not answer within 0.2 s" in result.answer
        assert said(await locum.ask(steps(HELLO))) == "hello\n"
        await until(lambda: not alive([frozen]))


async def test_a_tool_is_called_by_its_own_names_and_a_bad_one_spoils_no_other(user):
    listing = [
        {"name": "pages/find.all", "inputSchema": {"properties": {"$filter": {"type": "string"}}}},
        {"name": "bare", "description": f"Uses {SECRET} \ud800"},
        {"name": "bad", "inputSchema": "none"},
        {"title": "No name"},
    ]
    docs = config(listing=listing, tools=["pages/find.all", "bare", "bad"], env={"DOCS_KEY": SECRET})
    give(user, docs=docs)
    async with user.stdio() as locum:
        offered = await locum.ask(steps("report"))
        called = await locum.ask(steps(["call", "docs_pages_find_all", {"_filter": "new"}]))
    assert set(relayed(offered.report)) == {"docs_pages_find_all", "docs_bare"}
    assert relayed(offered.report)["docs_bare"]["description"] == "Uses [secret] ?"
    assert "bad (its schema is not an object)" in offered.head
    assert json.loads(said(called)) == ["pages/find.all", {"$filter": "new"}]


@pytest.mark.parametrize("as_events", [False, True], ids=["json", "events"])
async def test_a_server_on_http_gets_its_headers_and_recovers_from_each_fault(user, as_events):
    def large(times):
        return ["call", "docs_echo", {"text": "0123456789", "times": times}]

    with serving_http(SECRET, as_events=as_events) as server:
        give(user, docs={"url": server.url, "headers": {"Authorization": f"Bearer {SECRET}"}})
        async with user.stdio() as locum:
            assert said(await locum.ask(steps(["call", "docs_echo", {"text": SECRET}]))) == "[secret]\n"
            assert "of 10,000,000 bytes" in (await locum.ask(steps(large(10**6)))).answer
            assert "over 32 MiB" in (await locum.ask(steps(large(4 * 10**6)))).answer
            server.sessions.clear()
            assert said(await locum.ask(steps(HELLO))) == "hello\n"
            server.shutdown()
            server.server_close()
            assert "The MCP server docs could not be reached" in (await locum.ask(steps(HELLO))).answer


async def test_a_server_that_forgets_a_session_in_its_own_way_fails_one_call_only(user):
    with serving_http(SECRET, as_events=False) as server:
        server.status_for_unknown_session = 400
        give(user, docs={"url": server.url, "headers": {"Authorization": f"Bearer {SECRET}"}})
        async with user.stdio() as locum:
            await locum.ask(steps(HELLO))
            server.sessions.clear()
            result = await locum.ask(steps(HELLO, HELLO))
    assert "answered with HTTP 400" in result.answer
    assert result.answer.endswith("hello\n")


async def test_a_server_that_takes_no_handshake_is_relayed_too(user):
    give(user, docs=config(modern=True))
    async with user.stdio() as locum:
        assert said(await locum.ask(steps(HELLO))) == "hello\n"


async def test_a_server_that_never_answers_is_given_up_and_ended():
    before = psutil.Process().children()
    async with anyio.create_task_group() as tasks:  # It ends only when the server has.
        relay = Relay(Settings.model_construct(start_timeout=0.1), {}, tasks=tasks, reserved_names=[])
        offer = await relay.offer({"docs": McpServerConfig(**config(deaf=True))}, Progress())
    assert offer.tools == {}
    assert "did not start within 0.1 s (`start_timeout`)" in offer.notes[0]
    assert set(psutil.Process().children()) <= set(before)


async def test_a_refused_header_is_named_as_the_cause(user):
    with serving_http(SECRET, as_events=False) as server:
        give(user, docs={"url": server.url, "headers": {"Authorization": "Bearer made-up-wrong-secret"}})
        result = await user.run("ask", "--verbose", steps("echo"))
    assert "answered with HTTP 401, so check its `headers`" in result.stderr
    assert "made-up-wrong-secret" not in result.stderr


@pytest.mark.parametrize(
    ("servers", "fault"),
    [
        ({"docs": {}}, "give either `command` or `url`"),
        ({"docs": {"command": ["a"], "url": "http://localhost/"}}, "give either `command` or `url`"),
        ({"docs": {"command": "npx docs"}}, "docs.command: Input should be a valid list"),
        ({"docs": {"url": "http://localhost/", "env": {"A": SECRET}}}, "`env` goes with `command`"),
        ({"docs": {"url": "http://localhost/", "headers": {"A": f"{SECRET}\r\nB: c"}}}, "docs.headers.A"),
        ({"docs": {"url": "file:///docs"}}, "docs.url"),
        ({"my docs": {"command": ["a"]}}, "my docs"),
    ],
)
def test_a_bad_table_is_refused_by_name_and_shows_no_value(servers, fault):
    with pytest.raises(ValidationError) as caught:
        AgentConfig(mcp_servers=servers)
    assert fault in describe_faults(caught.value)
    assert SECRET not in describe_faults(caught.value)


def test_the_relay_loads_no_mcp_library_until_a_server_starts():
    code = "import sys, locum.server.relay.relay; print({'mcp', 'httpx2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
