"""The main job, through a real MCP client: tools, conversations, results."""

import json

import acp.schema
import jsonschema
import pytest
from harness import FAKE, fake, steps

pytestmark = pytest.mark.anyio


async def test_a_follow_up_has_its_history_and_no_other(connect):
    async with connect() as locum:
        first = await locum.ask(steps(["say", "one"]))
        await locum.ask("another conversation")
        second = await locum.follow(first, steps("report"))
    assert first.text == f"status: done | agent: fake | model: small | conversation: {first.conversation}\n\none"
    assert not first.is_error
    assert len(second.report["history"]) == 2
    assert "another" not in str(second.report["history"])


async def test_the_tool_list_is_small_and_flat_and_starts_nothing(user, connect):
    user.configure(agents={f"agent-no-{n}": fake() for n in range(8)}, allow="shell")
    async with connect() as locum:
        tools = await locum.tools()
        assert not locum.descendants()
    listed = [tool.model_dump(by_alias=True, exclude_none=True) for tool in tools.values()]
    assert list(tools) == ["ask_agent", "get_answer", "stop_agent", "list_models", "set_model"]
    assert len(json.dumps({"tools": listed})) < 2700
    for tool in tools.values():
        assert tool.output_schema is None
        jsonschema.Draft202012Validator.check_schema(tool.input_schema)
        for field in tool.input_schema["properties"].values():
            assert field["type"] in ("string", "number", "integer") or field["items"] == {"type": "string"}
    assert tools["ask_agent"].input_schema["properties"]["agent"]["enum"] == [f"agent-no-{n}" for n in range(8)]


@pytest.mark.parametrize(
    ("settings", "read_only"),
    [({}, True), ({"allow": "edit"}, False), ({"agents": {"fake": fake(isolate=False)}}, False)],
)
async def test_ask_agent_is_read_only_exactly_when_nothing_can_change(user, settings, read_only):
    user.configure(**settings)
    async with user.stdio() as locum:
        assert (await locum.tools())["ask_agent"].annotations.read_only_hint is read_only


async def test_arguments_are_read_loosely(user, locum):
    (user.project / "a.txt").write_text("attached text")
    blanks = dict.fromkeys(["agent", "model", "effort", "conversation", "cwd", "access", "files", "wait"])
    for blank in (None, "", "null"):
        assert (await locum.ask(steps(["say", "hi"]), **dict.fromkeys(blanks, blank))).answer == "hi"
    result = await locum.ask(steps("report"), wait="30", files='["a.txt"]', wait_for_previous=True)
    assert "attached text" in result.report["blocks"][1]["text"]


async def test_bad_arguments_name_the_fault_and_the_way_on(locum):
    cases = [
        ({}, "bad_input", "prompt"),
        ({"prompt": " "}, "bad_input", "empty"),
        ({"prompt": "x", "modle": "a"}, "bad_input", "modle"),
        ({"prompt": "x", "wait": -1}, "bad_input", "wait"),
        ({"prompt": "x", "access": "root"}, "bad_input", "'read'"),
        ({"prompt": "x", "agent": "nobody"}, "bad_input", "fake"),
        ({"prompt": "x", "agent": "goose"}, "not_installed", "locum install goose"),
        ({"prompt": "x", "conversation": "c0"}, "unknown_conversation", "leave it out"),
        ({"prompt": "x" * 10_000_001}, "limit", "10,000,000"),
    ]
    for arguments, kind, words in cases:
        result = await locum.call("ask_agent", **arguments)
        assert (result.is_error, result.status, result.error) == (True, "failed", kind), result.text
        assert words in result.text
    assert (await locum.call("read_file", path="x")).error == "bad_input"
    assert not locum.descendants()


async def test_what_we_send_is_valid_acp(user, tmp_path):
    user.configure(agents={"fake": fake(isolate=False, log=tmp_path / "log")}, max_idle=0)
    async with user.stdio() as locum:
        first = await locum.ask("hello", model="large")
        await locum.follow(first, "again")
    schemas = {
        "initialize": acp.schema.InitializeRequest,
        "session/new": acp.schema.NewSessionRequest,
        "session/load": acp.schema.LoadSessionRequest,
        "session/set_config_option": acp.schema.SetSessionConfigOptionSelectRequest,
        "session/prompt": acp.schema.PromptRequest,
    }
    sent = [json.loads(line) for line in (tmp_path / "log").read_text().splitlines()]
    for method, schema in schemas.items():
        schema.model_validate(next(message["params"] for message in sent if message["method"] == method))


async def test_a_prompt_never_starts_with_a_command(locum):
    first = await locum.ask("hello")
    for prompt in ("/compact", "  /logout", "$skill", "!ls", "@file"):
        assert (await locum.follow(first, prompt)).answer == f"Task:\n{prompt}"
    assert (await locum.follow(first, "plain")).answer == "plain"


async def test_instructions_and_the_folder_are_told_once(user):
    user.configure(agents={"reviewer": fake(config={"instructions": "Review {dir} strictly.", "model": "large"})})
    async with user.stdio() as locum:
        first = await locum.ask("hello")
        second = await locum.follow(first, "again")
    assert first.answer.startswith(f"Review {{dir}} strictly.\n\nYou can read the folder {user.project} ")
    assert (first.agent, first.model, second.answer) == ("reviewer", "large", "again")


async def test_an_answer_holds_only_the_answer(locum):
    noisy = steps(["say", "Info: Disabled tools: a"], ["think", "hm"], ["say", "Info: "], ["say", "real"])
    assert (await locum.ask(noisy)).answer == "Info: real"
    assert (await locum.ask(steps(["say", "Error: real"], ["spend", 5]))).answer == "Error: real"
    tool = ["update", {"sessionUpdate": "tool_call", "toolCallId": "1", "title": "t"}]
    assert (await locum.ask(steps(["say", "Looking."], tool, ["say", "Found."]))).answer == "Looking.\n\nFound."


async def test_a_bare_command_needs_isolate_false(user):
    user.configure(agents={"mine": {"command": FAKE}, "open": {"command": FAKE, "isolate": False}})
    async with user.stdio() as locum:
        refused = await locum.ask("hello")
        report = (await locum.ask(steps("report"), agent="open")).report
    assert refused.error == "not_isolated"
    assert "isolate = false" in refused.text
    assert (report["argv"], report["params"]["cwd"]) == ([], str(user.project))
    assert "_meta" not in report["params"]


async def test_an_isolated_agent_runs_in_a_private_directory_with_a_clean_environment(user):
    user.env |= {"FAKE_CALLERS_SESSION": "1", "PROVIDER": "p", "WITHHELD": "w", "LOCUM_TOKEN": "made-up"}
    user.env |= {"GIT_DIR": "/x", "HTTP_PROXY": "http://127.0.0.1:9", "PYTHONUTF8": "0", "LC_ALL": "C"}
    user.configure(agents={"fake": fake(config={"unset": ["WITHHELD"]})})
    async with user.stdio() as locum:
        report = (await locum.ask(steps("report") + "\né")).report
        command_lines = str([process.cmdline() for process in locum.descendants()])
    assert report["params"]["cwd"].startswith(str(user.state))
    assert report["params"]["_meta"] == {"isolated": True}
    assert (report["env"]["PROVIDER"], report["env"]["NO_PROXY"]) == ("p", "127.0.0.1")
    assert not {"FAKE_CALLERS_SESSION", "WITHHELD", "LOCUM_TOKEN", "GIT_DIR"} & report["env"].keys()
    assert report["headers"]["Authorization"].split()[1] not in command_lines + str(report["env"])
    assert not list(user.project.iterdir())
