"""Runs 300 MCP tasks, 16 at once, on one server over HTTP, and checks how each ends.

A task's turn answers with a mark of its own, in up to 1 MB. Some answers must fit a schema, and some come from a
relayed MCP server, which now and then dies in a call. Other tasks are cancelled, lose their agent, or are never
polled. Once all have ended, each task must still give the same result.

The server's processes, descriptors and memory are compared with those after a warm-up. It still knows every task
then, so a task that holds on to its answer shows as growth.
"""

import json
import random
import re
import sys
import time

import anyio
from checks import IDLE_SECONDS, Tally, at_rest, fake_agents, show_growth, together
from common import Report, end, flags, harness, positive, scratch_user
from mcp_types import CallToolResult

# isort: split
# These are among the tests, which `common` has put on the path.
import fake_mcp_server
import task_client

WEIGHTS = {"plain": 45, "with_schema": 10, "relayed": 10, "relay_dying": 5, "cancelled": 15, "crashed": 5, "left": 10}
ANSWER_BYTES = (10, 10_000, 1_000_000)
WARM_UP_TASKS = 60
TASK_SECONDS = 120
MARK = re.compile(r"<\d+>")


class Storm:
    """The kinds of task, as the methods that `WEIGHTS` names."""

    def __init__(self, locum, tally, seed):
        self.locum, self.tally, self.seed = locum, tally, seed
        self.last_states = []
        self.mortal = anyio.Lock()
        self.dying = anyio.Lock()

    async def run(self, number):
        chance = random.Random(f"{self.seed}.{number}")
        [kind] = chance.choices(list(WEIGHTS), list(WEIGHTS.values()))
        with anyio.fail_after(TASK_SECONDS):
            await getattr(self, kind)(f"<{number}>", chance)

    async def begin(self, *steps, **arguments):
        prompt = harness.steps(["sleep", 0.1], *steps)
        params = {"name": "ask_agent", "arguments": {"prompt": prompt, "wait": 0.001, **arguments}}
        task = await task_client.request(self.locum.url, "tools/call", params)
        self.tally.check("A long ask becomes a task", task.get("resultType") == "task", task)
        return task

    async def ended(self, task, mark):
        state = await task_client.ended(self.locum.url, task)
        self.last_states.append(state)
        self.tally.check("A task has no neighbour's text", set(MARK.findall(json.dumps(state))) <= {mark}, state)
        return state

    async def result_of(self, task, mark):
        return harness.Result.of(CallToolResult.model_validate((await self.ended(task, mark))["result"]))

    async def turn_of(self, task):
        return await self.locum.call("get_answer", conversation=task["statusMessage"].split()[1])

    async def plain(self, mark, chance):
        size = chance.choice(ANSWER_BYTES)
        result = await self.result_of(await self.begin(["say", mark], ["say", "x", size]), mark)
        is_right = result.status == "done" and len(result.answer) > 0 and (mark + "x" * size).startswith(result.answer)
        has_more = len(result.answer) < len(mark) + size
        self.tally.check("A task gives its answer", is_right and has_more == bool(result.next_offset), result.text)

    async def with_schema(self, mark, _chance):
        task = await self.begin(["say", json.dumps([mark])], schema='{"type": "array"}')
        result = await self.result_of(task, mark)
        self.tally.check("A task gives the data of its schema", result.data == [mark], result.text)

    async def relayed(self, mark, _chance):
        task = await self.begin(["call", "docs_echo", {"text": mark}], agent="reader")
        result = await self.result_of(task, mark)
        self.tally.check("A relayed call gives its own result", result.answer.endswith(f"\n{mark}\n"), result.text)

    async def relay_dying(self, mark, _chance):
        """One task at a time uses the server that dies, so that no other call may fail with it."""
        async with self.dying:
            task = await self.begin(["call", "frail_die", {}], ["call", "frail_echo", {"text": mark}], agent="reader")
            result = await self.result_of(task, mark)
        is_right = result.answer.startswith("error:") and result.answer.endswith(f"\n{mark}\n")
        self.tally.check("A relayed server that dies fails one call, and comes back", is_right, result.text)

    async def cancelled(self, mark, chance):
        task = await self.begin(["say", mark], ["sleep", 3600])
        await anyio.sleep(chance.random() / 2)
        await task_client.request(self.locum.url, "tasks/cancel", {"taskId": task["taskId"]})
        statuses = (await self.ended(task, mark))["status"], (await self.turn_of(task)).status
        self.tally.check("Cancelling a task stops its turn", statuses == ("cancelled", "stopped"), statuses)

    async def crashed(self, mark, _chance):
        async with self.mortal:
            task = await self.begin(["say", mark], ["sleep", 3600], agent="mortal")
            while "answering" not in await self.message_of(task):
                await anyio.sleep(0.05)
            end(fake_agents(self.locum, "mortal"))
            result = await self.result_of(task, mark)
        is_right = (result.error, result.answer) == ("agent_crashed", mark)
        self.tally.check("A crash fails its task, which keeps its partial answer", is_right, result.text)

    async def left(self, mark, _chance):
        result = await self.turn_of(await self.begin(["say", mark]))
        self.tally.check("A task that nobody polls runs to its end", result.answer == mark, result.text)

    async def message_of(self, task):
        return (await task_client.request(self.locum.url, "tasks/get", {"taskId": task["taskId"]}))["statusMessage"]

    async def come_to_rest(self, user):
        """A relayed server runs for as long as Locum does, so both are made to die."""
        await self.locum.ask(harness.steps(["use", "docs_die", {}], ["use", "frail_die", {}]), agent="reader")
        return await at_rest(user, self.locum.process)

    async def read_again(self, state):
        again = await task_client.ended(self.locum.url, state)
        self.tally.check("A task gives the same result later", again == state, again)


def configure(user, at_once):
    agents = {name: harness.fake(config={"command": [*harness.FAKE, name]}) for name in ("steady", "mortal", "reader")}
    # Servers with the same command would be one.
    agents["reader"]["mcp_servers"] = {"docs": fake_mcp_server.config(), "frail": fake_mcp_server.config(name="frail")}
    user.configure(agents=agents, idle_timeout=IDLE_SECONDS, max_turns=at_once * 2)


async def main(options):
    report = Report()
    tally = Tally(report)
    with scratch_user() as user:
        configure(user, options.at_once)
        async with user.http() as locum:
            storm = Storm(locum, tally, options.seed)
            await together(storm.run, range(options.tasks, options.tasks + WARM_UP_TASKS), options.at_once)
            before = await storm.come_to_rest(user)
            began = time.monotonic()
            await together(storm.run, range(options.tasks), options.at_once)
            seconds = time.monotonic() - began
            await together(storm.read_again, storm.last_states, options.at_once)
            after = await storm.come_to_rest(user)
    print(f"\n{options.tasks:,} tasks, {options.at_once} at once, in {seconds:.0f} s, with seed {options.seed}.")
    tally.show()
    show_growth(report, before, after)
    return report.status()


if __name__ == "__main__":
    parser = flags(__doc__)
    parser.add_argument("--tasks", type=positive, default=300)
    parser.add_argument("--at-once", type=positive, default=16)
    parser.add_argument("--seed", type=int, default=0)
    sys.exit(anyio.run(main, parser.parse_args()))
