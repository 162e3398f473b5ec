"""Measures what real agents cost when they are kept warm, and whether they all answer when they start at once.

Memory is the summed proportional set size (PSS) of the server and all beneath it, so that a program that runs
several times counts once. That needs Linux. Every agent runs on the instant scripted model, and every answer is
checked. Exits 1 if an ask fails or a target is missed.

one-offs: ten new conversations with claude, one after another, and then a follow-up to the last.
growth: many new conversations with opencode 2, which keeps memory for every session that it has had.
crowd: several servers in one new home, each asking every agent several times at once, beside busy processes.
"""

import secrets
import subprocess
import sys
from contextlib import AsyncExitStack, contextmanager

import anyio
from common import Report, agent_of, checked, flags, pinned, positive, pss, real_user, timed

from locum.server.audit.mock_model import script

SETTLE_SECONDS = 3
MAX_WARM_FOLLOW_UP_MS = 200
MAX_GROWTH = 1.25


def held(locum):
    return pss([locum.process, *locum.descendants()])


async def ask(locum, **arguments):
    mark = secrets.token_hex(4)
    return checked(await locum.ask(script.say(mark), wait=280, **arguments), mark)


async def one_offs(report, options):
    async with real_user("claude") as (user, _), user.stdio() as locum:
        for _ in range(10):
            last = await ask(locum)
        await anyio.sleep(SETTLE_SECONDS)
        processes, memory = len(locum.descendants()), held(locum)
        seconds, _ = await timed(ask(locum, conversation=last.conversation))
    warm = report.check(seconds * 1000 < MAX_WARM_FOLLOW_UP_MS, "The follow-up was not warm.")
    head = ["After ten one-off claude asks: processes", "MB", "Follow-up", "Warm"]
    report.table(head, [[processes, f"{memory:.0f}", f"{seconds * 1000:.0f} ms", warm]])


async def growth(report, options):
    sizes = []
    async with real_user("opencode-2") as (user, _), user.stdio() as locum:
        for _ in range(options.asks):
            await ask(locum)
            sizes.append(held(locum))
    half = len(sizes) // 2
    first, second = max(sizes[:half]), max(sizes[half:])
    verdict = report.check(second <= first * MAX_GROWTH, f"opencode 2 grew from {first:.0f} to {second:.0f} MB.")
    head = ["opencode 2, MB after one ask", f"Most in asks 1 to {half}", f"Most in the next {half}", "Bounded"]
    report.table(head, [[f"{sizes[0]:.0f}", f"{first:.0f}", f"{second:.0f}", verdict]])


@contextmanager
def busy_machine(count):
    spinners = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


async def crowd(report, options):
    # The two opencodes are one agent to a user, so only one of them can be in a home.
    styles = options.agent or [style for style in pinned.STYLES if style != "opencode-1"]
    times = {style: [] for style in styles}

    async def one(locum, style):
        seconds, result = await timed(locum.ask(script.say("here"), agent=agent_of(style), wait=280))
        if report.check(result.answer == "here", f"{style}: {result.text}") == "met":
            times[style].append(seconds)

    async with real_user(*styles) as (user, _), AsyncExitStack() as stack:
        user.env["LOCUM_MAX_TURNS"] = "100"
        servers = [await stack.enter_async_context(user.stdio()) for _ in range(options.servers)]
        with busy_machine(options.busy):
            async with anyio.create_task_group() as tasks:
                for locum in servers:
                    for style in styles * options.each:
                        tasks.start_soon(one, locum, style)
    asked = options.servers * options.each
    rows = [[style, f"{len(each)} of {asked}", f"{max(each, default=0):.0f} s"] for style, each in times.items()]
    report.table(["All starting at once", "Answered", "Slowest"], rows)


PARTS = {"one-offs": one_offs, "growth": growth, "crowd": crowd}


async def main(options):
    report = Report()
    for name in options.part or PARTS:
        await PARTS[name](report, options)
    return report.status()


if __name__ == "__main__":
    parser = flags(__doc__)
    parser.add_argument("--part", action="append", choices=PARTS, help="repeatable; by default all")
    parser.add_argument("--asks", type=positive, default=160, help="for growth")
    parser.add_argument("--agent", action="append", choices=pinned.STYLES, help="for crowd; by default all")
    parser.add_argument("--servers", type=positive, default=2, help="for crowd")
    parser.add_argument("--each", type=positive, default=2, help="for crowd: asks of each agent by each server")
    parser.add_argument("--busy", type=int, default=2, help="for crowd: processes that only use the processor")
    sys.exit(anyio.run(main, parser.parse_args()))
