"""Kills the server 100 times at random moments, and checks that nothing is lost and nothing is left.

In each round a server on stdio starts on the same state directory. Four callers keep its fake agents answering, in
1 to 200,000 bytes, and one turn stalls after it has left children and a daemon. SIGKILL comes up to a second after
the callers begin. Within 3 s nothing that the server started may be alive.

The next server is then asked about every conversation of that round. A turn that was under way must be reported as
cut by a restart, or be done with the whole answer, and a cut conversation must go on. At the end the store must pass
SQLite's integrity check, and hold every answer that a caller was ever told was done.
"""

import random
import sqlite3
import sys
from contextlib import closing, suppress
from dataclasses import dataclass, field

import anyio
from checks import Tally, kill_server
from common import Report, flags, harness, positive, scratch_user
from mcp import MCPError

from locum.server.store.database import Store

CALLERS = 4
LONGEST_LIFE_SECONDS = 1
ROUND_SECONDS = 120
ANSWER_BYTES = (1, 100, 10_000, 200_000)


@dataclass
class Conversation:
    id: str = ""
    told: list[str] = field(default_factory=list)
    """The answers that its caller was told were done."""
    expected: str | None = None
    """The answer of the turn under way, if that can end."""
    acknowledged: bool = False
    """The server has said that this turn is running."""


class Trial:
    def __init__(self, user, report, seed):
        self.user, self.report = user, report
        self.chance = random.Random(seed)
        self.everything, self.recent = [], []
        self.tally = Tally(report)
        self.slowest_end = 0.0

    async def round(self, *, kill):
        with anyio.fail_after(ROUND_SECONDS):
            async with self.user.stdio() as locum:
                opened = await locum.ask("open")
                self.tally.check("Starts that opened the store", opened.answer.endswith("open"), opened.text)
                for conversation in self.recent:
                    await self.review(locum, conversation)
                self.recent = []
                if kill:
                    await self.work_and_kill(locum)

    async def work_and_kill(self, locum):
        stalled = await locum.begin(harness.steps("breed", ["think", "hmm"], "hang"), "thinking")
        self.recent.append(Conversation(stalled.conversation, acknowledged=True))
        async with anyio.create_task_group() as callers:
            for _ in range(CALLERS):
                callers.start_soon(self.keep_asking, locum, random.Random(self.chance.random()))
            await anyio.sleep(self.chance.random() * LONGEST_LIFE_SECONDS)
            self.slowest_end = max(self.slowest_end, await kill_server(locum, self.user, self.tally))

    async def keep_asking(self, locum, chance):
        with suppress(MCPError):  # The connection ends with the server.
            while True:
                conversation = Conversation()
                self.recent.append(conversation)
                self.everything.append(conversation)
                for _ in range(chance.randint(1, 4)):
                    await self.ask(locum, conversation, chance)

    async def ask(self, locum, conversation, chance):
        mark, size = f"<{chance.getrandbits(48):x}>", chance.choice(ANSWER_BYTES)
        conversation.expected, conversation.acknowledged = mark + "x" * size, False
        prompt = harness.steps(["say", mark], ["sleep", chance.random() / 50], ["say", "x", size])
        result = await locum.ask(prompt, conversation=conversation.id, wait=chance.choice([0, 30]))
        conversation.id, conversation.acknowledged = result.conversation, True
        if result.status == "running":
            result = await locum.get(result)
        right = result.status == "done" and result.answer.startswith(mark)
        self.report.check(right, f"Before the kill: {result.text}")
        conversation.told += [conversation.expected] * right
        conversation.expected, conversation.acknowledged = None, False

    async def review(self, locum, conversation):
        if not conversation.id:
            return
        result = await locum.call("get_answer", conversation=conversation.id)
        if result.status == "done":
            # A turn that was never acknowledged may not have begun.
            right = [conversation.expected, *([] if conversation.acknowledged else conversation.told[-1:])]
            self.tally.check("Last answers read again after a restart", await locum.whole(result) in right, result.text)
            return
        under_way = conversation.acknowledged or conversation.expected
        cut = result.error == "agent_crashed" and "cut by a restart" in result.head
        self.tally.check("Turns reported as cut", bool(under_way and cut), f"After a restart: {result.text}")
        resumed = await locum.follow(result, harness.steps(["say", "back"]))
        self.tally.check(
            "Cut conversations that went on", (resumed.status, resumed.answer) == ("done", "back"), resumed.text
        )

    async def audit_store(self):
        with closing(sqlite3.connect(self.user.state / "conversations.db")) as db:
            [verdict] = db.execute("PRAGMA integrity_check").fetchone()
        self.tally.check("Integrity checks of the store", verdict == "ok", verdict)
        with closing(Store(self.user.state)) as store:
            for conversation in self.everything:
                exchanges = await store.exchanges(conversation.id)
                stored = {each.answer for each in exchanges if each.outcome.status == "done"}
                for answer in conversation.told:
                    self.tally.check("Answers told as done, and kept", answer in stored, f"Lost {answer[:20]}")


async def main(options):
    report = Report()
    with scratch_user() as user:
        trial = Trial(user, report, options.seed)
        for _ in range(options.kills):
            await trial.round(kill=True)
        await trial.round(kill=False)
        await trial.audit_store()
    report.check(
        trial.tally.made["Answers told as done, and kept"], "No turn ended before a kill, so nothing was shown."
    )
    trial.tally.show()
    print(f"\nSeed {options.seed}. The longest that any process outlived its server was {trial.slowest_end:.2f} s.")
    return report.status()


if __name__ == "__main__":
    parser = flags(__doc__)
    parser.add_argument("--kills", type=positive, default=100)
    parser.add_argument("--seed", type=int, default=0)
    sys.exit(anyio.run(main, parser.parse_args()))
