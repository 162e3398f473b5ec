"""Runs 2,000 turns, 32 at once, while their fake agents are killed, stalled and cancelled at random.

Each caller holds conversations of one to five turns with one of four agents, through one server on stdio. A turn
answers with a mark of its own, or delegates up to two levels down, or meets a fault; nested turns are extra to the
count. The seed fixes the plan of each conversation, though not how conversations interleave.

Every result is checked. A crash is a right error only if that agent was killed during the call or in the second
before, and one agent is never killed. Afterwards, once all agents have been retired, each conversation must resume
with its own history and no other. The server's processes, descriptors and memory are compared with those after a
warm-up of the same kind, each time once `idle_timeout` has passed.
"""

import random
import re
import sys
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import anyio
from checks import IDLE_SECONDS, at_rest, fake_agents, show_growth, together
from common import Report, checked, end, flags, harness, positive, scratch_user

STEADY, *MORTAL = AGENTS = ("steady", "red", "green", "blue")
WEIGHTS = {"plain": 52, "nested": 28, "stopped": 7, "cancelled": 7, "killed": 2, "stalled": 2, "deaf": 2}
"""A stalled turn runs into `turn_timeout`. A deaf one is stopped, but ignores the cancel and SIGTERM."""
SETTINGS = {"turn_timeout": 20, "idle_timeout": IDLE_SECONDS, "max_depth": 3}
CALL_SECONDS = 60
NOTICE_SECONDS = 1
WARM_UP_TURNS = 300
MARK = re.compile(r"<(\d+)\.\d+>")


@dataclass
class Conversation:
    number: int
    agent: str
    chance: random.Random
    id: str = ""
    last: harness.Result | None = None
    answered: list[str] = field(default_factory=list)


class Storm:
    def __init__(self, locum, report, options):
        self.locum, self.report, self.options = locum, report, options
        self.conversations = []
        self.kills = defaultdict(list)
        self.ends = defaultdict(Counter)

    async def rage(self, turns):
        plans = []
        while turns:
            number = len(self.conversations)
            chance = random.Random(f"{self.options.seed}.{number}")
            self.conversations.append(Conversation(number, chance.choice(AGENTS), chance))
            kinds = chance.choices(list(WEIGHTS), list(WEIGHTS.values()), k=min(turns, chance.randint(1, 5)))
            plans.append((self.conversations[-1], kinds))
            turns -= len(kinds)
        await together(lambda plan: self.converse(*plan), plans, self.options.at_once)

    async def converse(self, conversation, kinds):
        for count, kind in enumerate(kinds):
            # A cancelled first call leaves its caller no id with which to see what became of it.
            kind = "stopped" if kind == "cancelled" and not conversation.id else kind
            kind = "plain" if kind == "killed" and conversation.agent == STEADY else kind
            mark, began = f"<{conversation.number}.{count}>", time.monotonic()
            with anyio.fail_after(CALL_SECONDS):
                result = await getattr(self, kind)(conversation, mark)
            ending = self.judge(conversation, kind, mark, result, began)
            self.report.check(ending, f"{kind} turn {mark}: {result.text}")
            self.ends[kind][ending or "wrong"] += 1
            conversation.id, conversation.last = result.conversation, result
            conversation.answered += [mark] * (result.status == "done" and mark in result.answer)

    def judge(self, conversation, kind, mark, result, began):
        """How the turn ended, or None if that is wrong."""
        if kind == "cancelled" and result == conversation.last:
            return "never began"
        if set(MARK.findall(result.text)) - {str(conversation.number)}:
            return None
        if result.error == "agent_crashed":
            return "agent_crashed" if self.was_killed(conversation.agent, began) else None
        if kind in ("plain", "nested"):
            return self.judge_answer(mark, result, began) if result.status == "done" else None
        wanted = {"stalled": "timeout", "killed": "agent_crashed"}.get(kind, "stopped")
        # An agent that was waiting on another repeats what it was told of that.
        partial = result.answer.partition("status: ")[0] in ("", mark)
        return wanted if (result.error or result.status) == wanted and partial else None

    def judge_answer(self, mark, result, began):
        """A nested answer is the header of each level, then the mark, unless an agent beneath was killed."""
        *headers, answer = result.answer.rstrip("\n").split("\n\n")
        if answer == mark * 2 and all(header.startswith("status: done") for header in headers):
            return "done"
        crashed = re.search(r"agent: (\w+).*\nerror: agent_crashed", result.answer)
        return "done, with a crash beneath" if crashed and self.was_killed(crashed[1], began) else None

    def was_killed(self, agent, since):
        return any(moment > since - NOTICE_SECONDS for moment in self.kills[agent])

    async def ask(self, conversation, *steps, **arguments):
        whom = {"conversation": conversation.id} if conversation.id else {"agent": conversation.agent}
        return await self.locum.ask(harness.steps(*steps), **whom, **arguments)

    async def plain(self, conversation, mark):
        return await self.ask(conversation, ["say", mark], ["sleep", conversation.chance.random() / 20], ["say", mark])

    async def nested(self, conversation, mark):
        step = ["say", mark, 1, 2]
        for agent in conversation.chance.choices(AGENTS, k=conversation.chance.randint(1, 2)):
            step = harness.delegate(step, agent=agent)
        return await self.ask(conversation, step)

    async def stalled(self, conversation, mark):
        return await self.ask(conversation, ["say", mark], ["sleep", 3600])

    async def stopped(self, conversation, mark, stall=None):
        running = await self.ask(conversation, ["say", mark], stall or self.long_step(conversation), wait=0)
        await anyio.sleep(conversation.chance.random())
        await self.locum.call("stop_agent", conversation=running.conversation)
        return await self.locum.get(running)

    async def deaf(self, conversation, mark):
        return await self.stopped(conversation, mark, "hang")

    async def cancelled(self, conversation, mark):
        with anyio.move_on_after(conversation.chance.random()):
            return await self.ask(conversation, ["say", mark], self.long_step(conversation))
        return await self.locum.get(conversation.last)

    async def killed(self, conversation, mark):
        """The agent's processes are killed at a random moment, and again until this turn's is among them."""
        result = await self.ask(conversation, ["say", mark], ["sleep", 3600], wait=0)
        await anyio.sleep(conversation.chance.random())
        while (result := await self.locum.get(result, wait=0.5)).status == "running":
            if processes := fake_agents(self.locum, conversation.agent):
                end(processes)
                self.kills[conversation.agent].append(time.monotonic())
        return result

    def long_step(self, conversation):
        """Half of the turns that are stopped have one running beneath them."""
        return conversation.chance.choice([["sleep", 3600], harness.delegate(["sleep", 3600], agent=STEADY)])

    async def resume(self, conversation):
        with anyio.fail_after(CALL_SECONDS):
            result = await self.ask(conversation, "report")
            said = await self.locum.whole(result)
        own = all(mark in said for mark in conversation.answered)
        right = result.status == "done" and own and set(MARK.findall(said)) <= {str(conversation.number)}
        self.report.check(right, f"resuming {conversation.number} after {conversation.answered}: {result.text}")
        self.ends["resumed afterwards"]["done" if right else "wrong"] += 1


async def main(options):
    report = Report()
    with scratch_user() as user:
        agents = {name: harness.fake(config={"command": [*harness.FAKE, name]}) for name in AGENTS}
        # With room for three levels beneath every caller, `limit` is never a right error.
        user.configure(agents=agents, max_turns=options.at_once * 3, **SETTINGS)
        async with user.stdio() as locum:
            for agent in AGENTS:  # Each is audited at its first ask, which no kill should disturb.
                checked(await locum.ask(harness.steps(["say", "ready"]), agent=agent), "ready")
            storm = Storm(locum, report, options)
            await storm.rage(min(WARM_UP_TURNS, options.turns))
            before = await at_rest(user, locum.process)
            storm.ends.clear()
            warm, began = len(storm.conversations), time.monotonic()
            await storm.rage(options.turns)
            seconds = time.monotonic() - began
            await at_rest(user, locum.process)
            await together(storm.resume, storm.conversations[warm:], options.at_once)
            after = await at_rest(user, locum.process)

    print(f"\n{options.turns:,} turns, {options.at_once} at once, in {seconds:.0f} s, with seed {options.seed}.")
    rows = [
        [kind, ends.total(), "; ".join(f"{count} {how}" for how, count in ends.most_common()), ends["wrong"]]
        for kind in [*WEIGHTS, "resumed afterwards"]
        if (ends := storm.ends[kind])
    ]
    report.table(["Turn", "Count", "Ended as", "Wrong"], rows)
    show_growth(report, before, after)
    return report.status()


if __name__ == "__main__":
    parser = flags(__doc__)
    parser.add_argument("--turns", type=positive, default=2000)
    parser.add_argument("--at-once", type=positive, default=32)
    parser.add_argument("--seed", type=int, default=0)
    sys.exit(anyio.run(main, parser.parse_args()))
