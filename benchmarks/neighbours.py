"""Crashes real agents in the middle of a turn, while the other agents run turns beside them.

The agents are the pinned ones, on the scripted model, behind one server. In each round one agent is the victim. It
holds three conversations: one is idle, one waits for its model, and one is in a sandboxed command in a draft. Each
other agent holds one that is in such a command too. Then SIGKILL ends the victim's top process.
In its second round it ends all beneath that process instead, which is the engine behind an adapter or a launcher.

Each of the victim's turns must fail as a crash, or else finish rightly, and its conversation must go on with its
history. Every neighbour must finish with its own answer, no model may get another conversation's text, and every
draft must apply with the right bytes. At the end no process may be left.
"""

import re
import sys
import time
from contextlib import suppress
from dataclasses import dataclass

import anyio
import psutil
from checks import Tally, together
from common import (
    Report,
    agent_of,
    end,
    flags,
    harness,
    left_after,
    pinned,
    processes_of,
    real_user,
    require,
)

from locum.server.audit.mock_model import script

STYLES = ["claude", "codex", "opencode-2"]
TARGETS = ("top", "engine")
STEP_SECONDS = 120
NOTICE_SECONDS = 20
MARK = re.compile(r"mark-(\d+)-")
# A command learns from a file that it may end. Its draft is a copy, so the file lies outside the folder.
COMMAND = "printf {mark} > {mark}.txt; until [ -e {gate} ]; do sleep 0.1; done; echo {mark}"


@dataclass
class Conversation:
    style: str
    mark: str
    last: harness.Result


class Trial:
    def __init__(self, user, model, locum, tally):
        self.user, self.model, self.locum, self.tally = user, model, locum, tally
        self.count = 0
        self.rows = []

    async def greet(self, style):
        """A conversation with one whole turn, which its history must keep."""
        self.count += 1
        mark = f"mark-{self.count}-"
        result = await self.locum.ask(script.say(f"{mark}hello"), agent=agent_of(style), draft=True, access="shell")
        self.tally.check("A new conversation answers", result.answer == f"{mark}hello", result.text)
        return Conversation(style, mark, result)

    async def begin_command(self, conversation, gate):
        command = script.call("locum:run_command", command=COMMAND.format(mark=conversation.mark, gate=gate))
        await self.locum.follow(conversation.last, command, wait=0)
        await harness.until(
            lambda: any(self.user.state.glob(f"changes/*/*/bulk/copy/{conversation.mark}.txt")), STEP_SECONDS
        )

    async def begin_waiting(self, conversation):
        waiting = f"{conversation.mark}waiting"
        await self.locum.follow(conversation.last, f"{script.pause(8)}\n{script.say(waiting)}", wait=0)
        await harness.until(lambda: any(waiting in each.prompt for each in self.model.requests), STEP_SECONDS)

    def processes_to_kill(self, style, target):
        """The agent's top processes, or all that those have started."""
        found = []
        for supervisor in self.locum.process.children():
            with suppress(psutil.Error):
                # Some agents change their own command line, but their supervisor's names the program.
                if f"/agents/{style}-" in " ".join(supervisor.cmdline()):
                    for top in supervisor.children():
                        found += [top] if target == "top" else top.children(recursive=True) or [top]
        return found

    async def round(self, victim, target, styles):
        gate = self.user.home.parent / "gates" / f"{victim}-{target}"
        conversations = []

        async def begin(style):
            conversations.append(conversation := await self.greet(style))
            await self.begin_command(conversation, gate)

        await together(begin, styles, len(styles))
        idle = await self.greet(victim)
        await self.locum.follow(idle.last, script.say(f"{idle.mark}again"))
        waiting = await self.greet(victim)
        await self.begin_waiting(waiting)
        processes = self.processes_to_kill(victim, target)
        require(processes, f"No process of {victim} was found.")
        end(processes)
        killed = time.monotonic()
        gate.touch()

        victims = [waiting, *(each for each in conversations if each.style == victim)]
        ends = [await self.judge_victim(each) for each in victims]
        self.rows.append([victim, target, *ends, f"{time.monotonic() - killed:.1f}"])
        for each in conversations:
            if each.style != victim:
                result = await self.locum.get(each.last)
                is_right = result.status == "done" and each.mark in result.answer
                self.tally.check("A neighbour finishes with its own answer", is_right, result.text)
        for each in [idle, *victims]:
            await self.resume(each)
        for each in conversations:
            await self.apply(each)

    async def judge_victim(self, conversation):
        result = await self.locum.get(conversation.last, wait=NOTICE_SECONDS)
        is_right = result.error == "agent_crashed" or (result.status == "done" and conversation.mark in result.answer)
        self.tally.check("A victim's turn fails as a crash, or finishes rightly", is_right, result.text)
        is_own = set(MARK.findall(result.text)) <= set(MARK.findall(conversation.mark))
        self.tally.check("A victim's result has no neighbour's text", is_own, result.text)
        await self.locum.stop(conversation.last)
        return result.error or result.status

    async def resume(self, conversation):
        back = f"{conversation.mark}back"
        result = await self.locum.follow(conversation.last, script.say(back))
        sent = [each.text for each in self.model.requests if back in each.prompt]
        is_right = result.answer == back and f"{conversation.mark}hello" in sent[-1]
        self.tally.check("A victim's conversation goes on, with its history", is_right, result.text)

    async def apply(self, conversation):
        result = await self.locum.call("apply_changes", conversation=conversation.last.conversation)
        path = self.user.project / f"{conversation.mark}.txt"
        is_right = result.changed_files == [path.name] and path.read_text() == conversation.mark
        self.tally.check("A draft applies with the right bytes", is_right, result.text)
        path.unlink(missing_ok=True)


async def main(options):
    report = Report()
    tally = Tally(report)
    async with real_user(*options.styles) as (user, model):
        gates = user.home.parent / "gates"
        gates.mkdir()
        agents = {agent_of(style): {} for style in options.styles}
        user.configure(agents=agents, allow="shell", wait=STEP_SECONDS, sandbox={"read": [str(gates)]})
        async with user.stdio() as locum:
            trial = Trial(user, model, locum, tally)
            for victim in options.styles:
                for target in TARGETS:
                    await trial.round(victim, target, options.styles)
        for request in model.requests:
            marks = set(MARK.findall(request.text))
            tally.check("A request to the model has one conversation's text", len(marks) <= 1, marks)
        left = await left_after(10, lambda: processes_of(user))
        tally.check("No process is left at the end", not left, left)
    report.table(["Victim", "Process", "Waiting for its model", "In a command", "Seconds until both ended"], trial.rows)
    tally.show()
    return report.status()


if __name__ == "__main__":
    parser = flags(__doc__)
    parser.add_argument("--styles", nargs="+", choices=pinned.STYLES, default=STYLES, help="one for each agent at most")
    sys.exit(anyio.run(main, parser.parse_args()))
