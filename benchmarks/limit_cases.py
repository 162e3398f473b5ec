"""The cases of limits.py. Each passes one limit by the least that it can, and requires what the docs promise then.

The numbers are copied from the docs and not imported, so that a case fails if the code and the docs part.
"""

import base64
import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import httpx2
from checks import commit_all, together, write_files
from common import MB, harness, require

# isort: split
# This is among the tests, which `common` has put on the path.
import fake_mcp_server

MIB = 2**20
NAMES_IN_A_FOLDER = 10_000
PNG_START = b"\x89PNG\r\n\x1a\n"
CASES = []


@dataclass
class Case:
    limit: str
    run: Callable
    prepare: Callable[[Path], None] | None
    seconds: float
    is_large: bool


def case(limit, prepare=None, *, seconds=30, is_large=False):
    """Adds a case. `prepare` fills its folder, and is not timed."""
    return lambda run: CASES.append(Case(limit, run, prepare, seconds, is_large))


def configure(user):
    tools = [{**fake_mcp_server.LISTING[0], "name": f"tool{number}"} for number in range(81)]
    servers = (
        {"docs": fake_mcp_server.config()},
        {"many": fake_mcp_server.config(listing=tools)},
        {"long": fake_mcp_server.config(listing=long_tools())},
    )
    agents = {
        "fake": harness.fake(sees=1),
        "reader": harness.fake(config={"mcp_servers": servers[0]}),
        "crowded": harness.fake(config={"mcp_servers": servers[1]}),
        "wordy": harness.fake(config={"mcp_servers": servers[2]}),
        "forgetful": harness.fake(forgetful=1),
    }
    user.configure(agents=agents, allow="shell", wait=600)


def long_tools():
    """Tools whose description or schema is at its limit, or just above it."""

    def schema(size):
        def with_text(text):
            return {"type": "object", "properties": {"a": {"type": "string", "description": text}}}

        return with_text("x" * (size - len(json.dumps(with_text("")))))

    tool = fake_mcp_server.LISTING[0]
    described = [tool | {"name": f"text{size}", "description": "x" * size} for size in (2000, 2001)]
    return described + [tool | {"name": f"schema{size}", "inputSchema": schema(size)} for size in (20_000, 20_001)]


@dataclass
class Scene:
    """A case's server and folder."""

    user: harness.User
    locum: harness.Locum
    folder: Path

    async def ask(self, *steps, **arguments):
        return await self.locum.ask(harness.steps(*steps), cwd=str(self.folder), **arguments)

    async def use(self, tool, **arguments):
        """A turn whose answer is what the agent got from one tool."""
        return await self.ask(["call", tool, arguments], access="shell")


def require_error(result, kind, words):
    require(result.error == kind and words in result.head, result.text)


def require_refusal(result, kind, words):
    """The agent's call failed, and its turn went on."""
    require(result.status == "done" and f"error: {kind}" in result.answer and words in result.answer, result.text)


def require_note(result, words):
    require(any(line.startswith("note:") and words in line for line in result.head.splitlines()), result.text)


def require_one_page(result, words):
    size, lines = len(result.answer.encode()), result.answer.count("\n")
    require(not result.next_offset and size < 18_000 and lines < 1900 and words in result.answer, result.text[-300:])


def sparse(sizes, start=b""):
    """Makes files of these sizes, which take no room."""

    def prepare(folder):
        for name, size in sizes.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(start)
            os.truncate(folder / name, size)

    return prepare


def texts(sizes):
    return lambda folder: write_files(folder, {name: ("line\n" * size)[:size] for name, size in sizes.items()})


def many(count, under="bulk", suffix=""):
    """Makes that many empty files, most of them as hard links, which are quicker to make."""

    def prepare(folder):
        for number in range(count):
            if number % NAMES_IN_A_FOLDER == 0:
                first = folder / under / f"part{number}" / f"first{suffix}"
                first.parent.mkdir(parents=True)
                first.touch()
            else:
                os.link(first, f"{first.parent}/{number}{suffix}")

    return prepare


def ignoring(name, prepare):
    def prepare_repository(folder):
        write_files(folder, {".gitignore": f"{name}\n"})
        commit_all(folder)
        prepare(folder)

    return prepare_repository


# Prompts, answers and schemas


@case("A prompt of 10,000,000 characters")
async def prompt(scene):
    require_error(await scene.locum.ask("x" * 10_000_001), "limit", "10,000,000")


@case("An answer of 50,000,000 characters")
async def answer(scene):
    require_error(await scene.ask(["say", "x", 100_000, 500], ["say", "x"]), "limit", "50,000,000")


@case("A line of 64 MiB from an agent")
async def agents_line(scene):
    require_error(await scene.ask(["raw", "x", 64 * MIB + 1], ["raw", "\n"]), "limit", "64 MiB")


@case("An HTTP request of 64 MiB")
async def http_request(scene):
    headers = {"Authorization": f"Bearer {harness.TOKEN}", "Content-Type": "application/json"}
    async with httpx2.AsyncClient(trust_env=False, timeout=None) as http:
        response = await http.post(scene.locum.url, content=b" " * (64 * MIB + 1), headers=headers)
    require(response.status_code == 413, response.text)


@case("A page of 18,000 bytes or 1,900 lines")
async def page(scene):
    for text, times in (("x", 18_001), ("x\n", 1901)):
        result = await scene.ask(["say", text, times])
        require(result.next_offset and await scene.locum.whole(result) == text * times, result.head)


@case("A stored step of 100,000 characters")
async def step(scene):
    tool_call = {"sessionUpdate": "tool_call", "toolCallId": "1", "title": "Think", "status": "completed"}
    result = await scene.ask(["say", "x", 100_001], ["update", tool_call], ["say", "y", 100_002])
    transcript = await scene.user.run("log", result.conversation)
    require("x... (1 more characters)" in transcript.stdout, transcript.stdout[:300])


@case("A history of 200,000 characters, for an agent that cannot resume")
async def history(scene):
    first = await scene.ask(["say", "x", 200_000], ["say", "the end"], agent="forgetful")
    await scene.ask(["exit", 1], conversation=first.conversation)
    result = await scene.ask("echo", conversation=first.conversation)
    told = await scene.locum.whole(result)
    require("xthe end" in told and "x" * 200_000 not in told, told[:300])
    require("left out" in told.partition("xxx")[0], told[:300])
    require_note(result, "200,000")


@case("A schema of 100,000 characters")
async def schema_size(scene):
    require_error(await scene.ask("echo", schema="{}".ljust(100_001)), "limit", "100,000")


@case("10 s to check an answer: a pattern")
async def schema_pattern(scene):
    result = await scene.ask(["say", f'"{"a" * 60}b"'], schema='{"pattern": "^(a+)+$"}')
    require_error(result, "limit", "10 s")


@case("10 s to check an answer: references that double 40 times")
async def schema_references(scene):
    levels = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(40)}
    schema = {"$ref": "#/$defs/d0", "$defs": levels | {"d40": {}}}
    require_error(await scene.ask(["say", "1"], schema=json.dumps(schema)), "limit", "10 s")


@case("10 s to check an answer: 20,000 objects that must differ")
async def schema_unique_items(scene):
    objects = json.dumps([{"n": number} for number in range(20_000)])
    require_error(await scene.ask(["say", objects], schema='{"uniqueItems": true}'), "limit", "10 s")


@case("Three tries to fit a schema, each with 20,000 open code fences")
async def schema_tries(scene):
    require_error(await scene.ask(["say", "```py\n", 20_000], schema='{"type": "object"}'), "invalid_answer", "")


# Attachments


@case("50 attachments", texts({f"{number}.txt": 5 for number in range(51)}))
async def attachment_count(scene):
    require_error(await scene.ask("echo", files=os.listdir(scene.folder)), "limit", "50")


@case("An attached text of 1 MB", texts({"a.txt": MB + 1}))
async def attached_text(scene):
    require_error(await scene.ask("echo", files=["a.txt"]), "limit", "a.txt")


@case("An image of 5 MB, attached or read", sparse({"a.png": 5 * MB + 1}, PNG_START))
async def image(scene):
    require_error(await scene.ask("echo", files=["a.png"]), "limit", "a.png")
    require_refusal(await scene.use("read_file", path="a.png"), "limit", "a.png")


@case("10 MB of attachments", texts({f"{number}.txt": MB for number in range(10)} | {"last.txt": 1}))
async def attachment_total(scene):
    require_error(await scene.ask("echo", files=os.listdir(scene.folder)), "limit", "10,000,000")


# Limits that are settings, at their defaults


@case("`max_steps`, 300")
async def max_steps(scene):
    result = await scene.ask(*[["use", "list_models", {}]] * 301, ["say", "late"])
    require(result.status == "cut" and "max_steps" in result.head, result.text)


@case("`max_asks`, 16")
async def max_asks(scene):
    result = await scene.ask(*[["use", "ask_agent", {"prompt": "Hello."}]] * 16, harness.delegate("echo"))
    require_refusal(result, "limit", "max_asks")


@case("`max_depth`, 2")
async def max_depth(scene):
    result = await scene.ask(harness.delegate(harness.delegate(["say", "too deep"])))
    require("error: " in result.answer and "too deep" not in result.answer, result.text)


@case("`max_turns`, 32")
async def max_turns(scene):
    results = []

    async def begin(_):
        results.append(await scene.ask(["sleep", 600], wait=0))

    await together(begin, range(33), at_once=33)
    running = [result for result in results if result.status == "running"]
    await together(scene.locum.stop, running, at_once=32)
    [refused] = [result for result in results if result not in running]
    require_error(refused, "limit", "max_turns")


# Reading


@case(
    "A result of 18,000 bytes or 1,900 lines", lambda folder: write_files(folder, {"a": "x" * 18_000, "b": "\n" * 1900})
)
async def result_size(scene):
    require_one_page(await scene.use("read_file", path="a"), "cut")
    require_one_page(await scene.use("read_file", path="b", lines=1900), "For more")


@case("A line of 400 bytes in a search", lambda folder: write_files(folder, {"a": "needle".center(401, "x")}))
async def search_line(scene):
    result = await scene.use("search_files", pattern="needle")
    require("needle" in result.answer and result.answer.count("x") < 395, result.text)


def endless_line(folder):
    """A text whose second line is a terabyte of zeros, which take no room."""
    sparse({"a.txt": 1_000_000 * MB}, start=b"first\n".ljust(2 * MB, b"x"))(folder)


@case("30 s for a read", endless_line, seconds=35, is_large=True)
async def read_time(scene):
    require_refusal(await scene.use("read_file", path="a.txt", line=3), "timeout", "30 s")


def one_text_many_times(folder):
    """A terabyte of words, as hard links to 20 MB."""
    write_files(folder, {"0.txt": "größer als die übrigen Wörter\n" * 600_000})
    for number in range(1, 50_000):
        os.link(folder / "0.txt", folder / f"{number}.txt")


@case("30 s for a search", one_text_many_times, seconds=35, is_large=True)
async def search_time(scene):
    require_refusal(await scene.use("search_files", pattern=r"\w{9}\s\w{9}"), "timeout", "30 s")
    require(not any(each.name() == "rg" for each in scene.locum.descendants()), "ripgrep still runs.")


def repository_with(files):
    """The files are new, beside one commit."""

    def prepare(folder):
        write_files(folder, {"README": "A project.\n"})
        commit_all(folder)
        write_files(folder, files())

    return prepare


@case("A line of 4,000 bytes in a diff", repository_with(lambda: {"a": "x" * 4001}))
async def diff_line(scene):
    result = await scene.use("show_changes")
    require("\n\\ x" in result.answer and result.answer.count("x") >= 4001, result.text)


@case("150 files in a diff's opening", repository_with(lambda: {f"f{number}": "x\n" for number in range(151)}))
async def diff_opening(scene):
    require_one_page(await scene.use("show_changes"), "1 more")


@case("A file of 10 MB in a diff", repository_with(lambda: {"large.txt": "x" * (10 * MB + 1)}))
async def diff_file(scene):
    result = await scene.use("show_changes")
    require("large.txt" in result.answer and "xxx" not in result.answer, result.text)


def rewrite_many_megabytes(folder):
    write_files(folder, {f"f{number}": "" for number in range(11)})
    commit_all(folder)
    write_files(folder, {f"f{number}": ("x" * 98 + "\n") * 91_000 for number in range(11)})


@case("A diff of 100 MB", rewrite_many_megabytes, seconds=60)
async def diff_size(scene):
    require_refusal(await scene.use("show_changes"), "limit", "")


# Editing, drafts and undo


@case("A file of 10 MB to write or edit", texts({"a.txt": 10 * MB + 1}))
async def edited_file(scene):
    require_refusal(await scene.use("edit_file", path="a.txt", old="line", new="word", all=True), "limit", "a.txt")
    require((scene.folder / "a.txt").read_text().startswith("line"), "The file was changed.")


@case("An edit that grows a file past 10 MB", texts({"a.txt": 5 * MB}))
async def grown_file(scene):
    result = await scene.use("edit_file", path="a.txt", old="line", new="x" * 10_000, all=True)
    require_refusal(result, "limit", "a.txt")
    require((scene.folder / "a.txt").stat().st_size == 5 * MB, "The file was changed.")


async def require_bulk_stays(scene, words):
    before = sorted(scene.folder.rglob("*"))
    require_refusal(await scene.use("delete_file", path="bulk"), "limit", words)
    require_refusal(await scene.use("move_file", path="bulk", to="moved"), "limit", words)
    require(sorted(scene.folder.rglob("*")) == before, "The folder was changed.")


@case("20,000 files to move or delete", many(20_001))
async def moved_files(scene):
    await require_bulk_stays(scene, "20,000")


@case("500 MB to move or delete", sparse({f"bulk/{number}": 100 * MB for number in range(5)} | {"bulk/last": 1}))
async def moved_bytes(scene):
    await require_bulk_stays(scene, "500,000,000")


@case("A file of 100 MB to save for undo", sparse({"large": 100 * MB + 1}))
async def saved_file(scene):
    require_refusal(await scene.use("delete_file", path="large"), "limit", "large")
    require_note(await scene.use("run_command", command="echo >> large"), "large")


async def require_no_draft(scene):
    result = await scene.ask("echo", draft=True)
    require_error(result, "limit", "too large for a draft")
    require(not any(scene.user.state.glob(f"changes/*/{result.conversation}/bulk/*")), "Something was copied.")


@case("A draft of 2 GB", sparse({"large": 2000 * MB + 1}))
async def draft_bytes(scene):
    await require_no_draft(scene)


@case("A draft of 200,000 files", many(200_001), is_large=True)
async def draft_files(scene):
    await require_no_draft(scene)


@case("5 GB of ignored files in a draft", ignoring("bulk", sparse({"bulk/large": 5000 * MB + 1})))
async def ignored_bytes(scene):
    require_note(await scene.ask("echo", draft=True), "bulk")


@case("500,000 ignored files in a draft", ignoring("bulk", many(500_001)), seconds=60, is_large=True)
async def ignored_files(scene):
    require_note(await scene.ask("echo", draft=True), "bulk")


@case("300,000 files among which to record a command", many(300_001), seconds=60, is_large=True)
async def recorded_files(scene):
    require_note(await scene.use("run_command", command="touch made"), "300,000")
    require((scene.folder / "made").exists(), "The command did not run.")


@case("1 GB in a snapshot", sparse({f"f{n}": 91 * MB + n for n in range(11)}), seconds=90, is_large=True)
async def snapshot_bytes(scene):
    require_note(await scene.use("run_command", command="rm f10"), "f10")


# Commands


@case("A command's `timeout`")
async def command_time(scene):
    result = await scene.use("run_command", command="trap '' TERM; echo begun; sleep 600", timeout=1)
    require_refusal(result, "timeout", "begun")


@case("A command's output, which is 1 GB here")
async def command_output(scene):
    require_one_page(await scene.use("run_command", command="yes | head -c 1000000000; echo the end"), "the end")


@case("A command of 130,000 bytes")
async def command_text(scene):
    require_refusal(await scene.use("run_command", command="touch made #".ljust(130_001, "x")), "bad_input", "130,000")
    require(not (scene.folder / "made").exists(), "The command ran.")


@case("500 masked files", many(501, suffix=".pem"))
async def masked_files(scene):
    require_refusal(await scene.use("run_command", command="true"), "limit", "500")


@case("2,000,000 names for a command", many(2_000_001), seconds=90, is_large=True)
async def names(scene):
    require_refusal(await scene.use("run_command", command="true"), "limit", "2,000,000")


# Relayed MCP servers


@case("A relayed result of 17,000 bytes")
async def relayed_result(scene):
    result = await scene.ask(["call", "docs_echo", {"text": "x", "times": 17_001}], agent="reader")
    require_one_page(result, "less")


@case("A relayed message of 32 MiB")
async def relayed_message(scene):
    steps = ["call", "docs_echo", {"text": "x", "times": 32 * MIB}], ["call", "docs_echo", {"text": "back"}]
    result = await scene.ask(*steps, agent="reader")
    require_refusal(result, "server_error", "\nback\n")


@case("80 relayed tools")
async def relayed_tools(scene):
    result = await scene.ask(["call", "many_tool79", {}], ["call", "many_tool80", {}], agent="crowded")
    require_note(result, "tool80")
    require('["tool79"' in result.answer and '["tool80"' not in result.answer, result.text)


@case("A relayed description of 2,000 characters")
async def relayed_description(scene):
    result = await scene.ask("report", agent="wordy")
    described = {tool["name"]: tool["description"] for tool in json.loads(await scene.locum.whole(result))["tools"]}
    require(described["long_text2000"] == "x" * 2000, described["long_text2000"][-100:])
    require(described["long_text2001"] == "... (cut)".rjust(2000, "x"), described["long_text2001"][-100:])


@case("A relayed schema of 20,000 bytes")
async def relayed_schema(scene):
    result = await scene.ask(["call", "long_schema20000", {}], ["call", "long_schema20001", {}], agent="wordy")
    require_note(result, "schema20001 (its schema is too large)")
    require('["schema20000"' in result.answer and '["schema20001"' not in result.answer, result.text)


@case("A relayed image of 5 MB")
async def relayed_image(scene):
    for size, is_left_out in ((5 * MB, False), (5 * MB + 1, True)):
        data = base64.b64encode(PNG_START.ljust(size, b"\0")).decode()
        content = [{"type": "text", "text": "A chart."}, {"type": "image", "mimeType": "image/png", "data": data}]
        result = await scene.ask(["call", "docs_give", {"result": {"content": content}}], agent="reader")
        require("A chart." in result.answer and ("up to 5 MB" in result.answer) == is_left_out, result.text)
