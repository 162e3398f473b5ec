"""The cases of interfaces.py. Each uses one feature or a few, times that, and checks what came of it."""

import asyncio
import json
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from checks import commit_all, together, write_files
from common import harness, require, timed

# isort: split
# This is among the tests, which `common` has put on the path.
import fake_mcp_server

SMALL_FOLDER = 100
LARGE_FOLDER = 10_000
FOLDER_SIZES = {f"{count:,} files": count for count in (SMALL_FOLDER, LARGE_FOLDER)}
CHANGE_SIZES = {f"{count // 10:,} of {count:,} files": count for count in (SMALL_FOLDER, LARGE_FOLDER)}
MODEL_COUNTS = (2, 2_000)
AGENTS_AT_ONCE = 12
CASES = []


@dataclass
class Case:
    run: Callable
    sizes: dict
    """What `run` is given, by its label in the table."""
    needs: str
    """The method without which an interface lacks the feature."""
    prepare: Callable | None


def case(sizes, *, needs="ask", prepare=None):
    """Adds a case. `prepare` runs once for each size, and its result is the scene's `prepared`."""
    return lambda run: CASES.append(Case(run, sizes, needs, prepare))


@dataclass
class Scene:
    """One case at one size, through one interface."""

    user: harness.User
    client: object
    helper: object
    """The interface for work that is not timed."""
    prepared: object = None
    times: dict = field(default_factory=dict)
    """The seconds of each run, by feature."""

    async def time(self, feature, work):
        seconds, result = await timed(work)
        self.times.setdefault(feature, []).append(seconds)
        return result

    async def time_ask(self, feature, *steps, **arguments):
        return await self.time(feature, self.client.ask(harness.steps(*steps), **arguments))

    def repository(self, count):
        return self.user.project / f"files-{count}"


def name_of(number):
    return f"part{number // 1_000}/unit{number // 50}/file{number}.py"


def text_of(number):
    return f"state = 'old'\nname = 'file{number}'\n" + f"value = {number}\n" * 40


def changed_names(count):
    """One file in ten."""
    return sorted(name_of(number) for number in range(0, count, 10))


def set_up(user):
    agents = {"fake": harness.fake(), "logged": harness.fake(log=user.home / "agent-input")}
    agents["reader"] = harness.fake(config={"mcp_servers": {"docs": fake_mcp_server.config()}})
    agents |= {f"models-{count}": harness.fake(extra=count - 2) for count in MODEL_COUNTS}
    agents |= {f"fake-{number}": harness.fake() for number in range(AGENTS_AT_ONCE)}
    user.configure(agents=agents, allow="shell", wait=600, max_steps=10_000)
    for count in FOLDER_SIZES.values():
        folder = user.project / f"files-{count}"
        write_files(folder, {name_of(number): text_of(number) for number in range(count)})
        commit_all(folder)


def set_state(folder, names, state):
    """Rewrite the first line of each file."""
    for name in names:
        rest = (folder / name).read_text().partition("\n")[2]
        (folder / name).write_text(f"state = '{state}'\n{rest}")


def require_state(folder, names, state):
    wrong = [name for name in names if not (folder / name).read_text().startswith(f"state = '{state}'\n")]
    require(not wrong, f"These are not {state}: {wrong[:3]}")


def new_mark():
    return secrets.token_hex(4)


# Asking


@case({"1 KB prompt": 1_000, "1 MB prompt": 1_000_000})
async def new_ask(scene, size):
    mark = new_mark()
    prompt = "some word\n" * (size // 10) + harness.steps(["say", mark])
    turn = await scene.time("A new ask", scene.client.ask(prompt))
    require(turn.answer == mark, turn.answer)


async def long_conversation(scene, turns):
    turn = await scene.helper.ask(harness.steps(["say", "word ", 200]))
    for _ in range(turns - 1):
        await scene.helper.ask(harness.steps(["say", "word ", 200]), conversation=turn.conversation)
    return turn.conversation


@case({"after 1 turn": 1, "after 200 turns": 200}, prepare=long_conversation)
async def follow_up(scene, _):
    if not scene.times:
        await scene.client.ask(harness.steps(["say", "resumed"]), conversation=scene.prepared)
    mark = new_mark()
    turn = await scene.time_ask("A follow-up", ["say", mark], conversation=scene.prepared)
    require((turn.conversation, turn.answer) == (scene.prepared, mark), turn)


@case({"one of 1 KB": (1, 1_000), "50 of 100 KB": (50, 100_000)})
async def attached_files(scene, size):
    count, length = size
    marks = {str(scene.user.project / f"attached/{number}.txt"): new_mark() for number in range(count)}
    write_files(Path("/"), {path: "some word\n" * (length // 10) + mark for path, mark in marks.items()})
    log = scene.user.home / "agent-input"
    log.write_text("")
    await scene.time_ask("Attached files", ["say", "read"], agent="logged", files=list(marks))
    received = log.read_text()
    require(len(received) > count * length and all(mark in received for mark in marks.values()), received[:300])


@case({"10 objects": 10, "10,000 objects": 10_000})
async def schema(scene, count):
    finding = {"line": 7, "text": "A finding."}
    properties = {"line": {"type": "integer"}, "text": {"type": "string"}}
    findings = {"type": "array", "items": {"type": "object", "properties": properties, "required": list(properties)}}
    steps = ["say", "["], ["say", f"{json.dumps(finding)},", count - 1], ["say", f"{json.dumps(finding)}]"]
    turn = await scene.time_ask("An answer with a schema", *steps, schema=json.dumps(findings))
    require(turn.data == [finding] * count, turn.answer[:300])


@case({"50 KB": 50_000, "2 MB": 2_000_000})
async def long_answer(scene, size):
    line = new_mark().ljust(99, ".") + "\n"
    turn = await scene.time_ask("A long answer, read whole", ["say", line, 1, size // 100])
    require(turn.answer == line * (size // 100), turn.answer[:300])


@case({"2 agents": 2, f"{AGENTS_AT_ONCE} agents": AGENTS_AT_ONCE})
async def several_agents(scene, count):
    mark = new_mark()
    agents = [f"fake-{number}" for number in range(count)]
    answers = await scene.time("Several agents at once", scene.client.ask_several(harness.steps(["say", mark]), agents))
    require(answers == [mark] * count, answers)


@case({"1 call": 1, "200 calls": 200})
async def relayed_tool(scene, count):
    mark = new_mark()
    steps = [["call", "docs_echo", {"text": mark, "times": 100}]] * count
    turn = await scene.time_ask("A relayed MCP tool", *steps, agent="reader")
    require(f"{mark * 100}\n" in turn.answer and "error" not in turn.answer, turn.answer[:300])


# The folder


@case(CHANGE_SIZES)
async def review(scene, count):
    folder = scene.repository(count)
    names = changed_names(count)
    set_state(folder, names, "new")
    turn = await scene.time_ask("A review's first page", ["call", "show_changes", {}], cwd=str(folder))
    set_state(folder, names, "old")
    require(f"{len(names)} files" in turn.answer.replace(",", "") and "+state = 'new'" in turn.answer, turn.answer)


@case(FOLDER_SIZES)
async def read_and_search(scene, count):
    last = count - 1
    steps = ["use", "read_file", {"path": name_of(last)}], ["call", "search_files", {"pattern": f"'file{last}'"}]
    turn = await scene.time_ask("A read and a search", *steps, cwd=str(scene.repository(count)))
    require(name_of(last) in turn.answer and f"name = 'file{last}'" in turn.answer, turn.answer)


@case({"1 file": 1, "200 files": 200})
async def edits(scene, count):
    folder = scene.repository(LARGE_FOLDER)
    names = changed_names(count * 10)
    steps = [["use", "edit_file", {"path": name, "old": "'old'", "new": "'new'"}] for name in names]
    turn = await scene.time_ask("Edits", *steps, ["say", "Done."], cwd=str(folder), access="edit")
    require_state(folder, names, "new")
    set_state(folder, names, "old")
    require(sorted(turn.changed_files) == names, turn)


@case(FOLDER_SIZES)
async def command(scene, count):
    folder = scene.repository(count)
    step = ["call", "run_command", {"command": f"sed -i s/old/new/ {name_of(0)} && ! touch .git/probe"}]
    turn = await scene.time_ask("A sandboxed command", step, cwd=str(folder), access="shell")
    require_state(folder, [name_of(0)], "new")
    set_state(folder, [name_of(0)], "old")
    require("Exit status 0" in turn.answer and turn.changed_files == [name_of(0)], turn)


@case(CHANGE_SIZES)
async def draft(scene, count):
    """The draft is timed with one edit. A command that is not timed then makes the rest of the change."""
    folder = scene.repository(count)
    names = changed_names(count)
    edit = ["call", "edit_file", {"path": names[0], "old": "'old'", "new": "'new'"}]
    turn = await scene.time_ask("A draft", edit, cwd=str(folder), draft=True)
    require(turn.changed_files == names[:1], turn)
    rest = ["call", "run_command", {"command": "sed -i s/old/new/ */*/file*0.py"}]
    await scene.helper.ask(harness.steps(rest), conversation=turn.conversation, access="shell")
    require_state(folder, names, "old")

    patch = await scene.time("Its diff, read whole", scene.client.diff(turn.conversation))
    require(patch.count("\n+state = 'new'\n") == len(names), patch[:300])
    await scene.time("Apply", scene.client.apply(turn.conversation))
    require_state(folder, names, "new")
    await scene.time("Undo", scene.client.undo(turn.conversation))
    require_state(folder, names, "old")

    if hasattr(scene.client, "forget"):
        await scene.time("Forgetting the draft", scene.client.forget(turn.conversation))
        left = list(scene.user.state.glob(f"changes/*/{turn.conversation}"))
        asked = await scene.helper.locum.call("get_answer", conversation=turn.conversation)
        require(not left and asked.error == "unknown_conversation", [left, asked.text])


# Looking back, and stopping


async def turn_with_steps(scene, count):
    call = {"sessionUpdate": "tool_call", "title": "Think", "status": "completed"}
    steps = []
    for number in range(count):
        steps += [["say", f"Step {number} is next."], ["update", call | {"toolCallId": str(number)}]]
    return (await scene.helper.ask(harness.steps(*steps, ["say", "Done."]))).conversation


@case({"10 steps": 10, "2,000 steps": 2_000}, needs="steps", prepare=turn_with_steps)
async def steps(scene, count):
    text = await scene.time("A turn's steps, read whole", scene.client.steps(scene.prepared))
    after_prompt = text.rpartition('"Done."')[2]
    require(after_prompt.count(" is next.") == count, after_prompt[:300])


async def more_conversations(scene, count):
    """Returns the ids of the ten newest."""
    await together(lambda _: scene.helper.ask("Hello."), range(count - 10), at_once=4)
    oldest_first = [(await scene.helper.ask("Hello.")).conversation for _ in range(10)]
    return oldest_first[::-1]


@case({"10 or more": 10, "1,000 or more": 1_000}, needs="conversations", prepare=more_conversations)
async def conversations(scene, _):
    listed = await scene.time("The list of conversations", scene.client.conversations())
    require(sorted(listed) == sorted(scene.prepared), listed)


@case({"alone": 0, "with 8 beneath it": 8})
async def stop(scene, beneath):
    """Python stops a turn by cancelling the call. `locum stop` stops that of a `locum ask`."""
    conversation = (await scene.helper.ask("Hello.")).conversation
    signs = [scene.user.home / new_mark() for _ in range(beneath + 1)]
    own, *others = ([["touch", str(sign)], ["sleep", 600]] for sign in signs)
    prompt = harness.steps(*(harness.delegate(*each, wait=0) for each in others), *own)
    asking = asyncio.create_task(scene.client.ask_until_stopped(prompt, conversation))
    await harness.until(lambda: all(sign.exists() for sign in signs), seconds=60)
    await scene.time("Stopping a turn", scene.client.stop(conversation, asking))
    await asyncio.wait([asking])
    result = await scene.helper.locum.call("get_answer", conversation=conversation, wait=0)
    require(result.status == "stopped", result.text)


@case({f"{count:,} models": count for count in MODEL_COUNTS})
async def models(scene, count):
    listed = await scene.time("Listing models", scene.client.models(f"models-{count}"))
    require(len(set(listed)) == count, listed[:10])
