"""Times Locum alone, at small and large sizes, and checks that its costs grow no faster than the work.

The agent is the fake one, which answers at once, unless a row names a real one; that runs on the instant scripted
model. Times are the client's, so they include the client and the agent, and bound Locum's own cost from above. Each
is a median after an untimed run, with a pause between runs in which a spare session can open. Every answer is checked.

The targets are a turn in under 10 ms, help and `locum ask` in under 0.3 s, and an idle server under 90 MB with no CPU,
to within one tick of the clock. Ten times the work may cost ten times as much, with a fifth more allowed for noise.
Peak memory is the kernel's high-water mark, so the parts that report it need Linux. Exits 1 if a check fails or a
target is missed.
"""

import secrets
import statistics
import sys
from contextlib import asynccontextmanager

import anyio
from common import (
    MB,
    Report,
    at_once,
    cause,
    checked,
    flags,
    harness,
    left_after,
    median_ms,
    pinned,
    positive,
    real_user,
    require,
    rss,
    say_back,
    scratch_user,
    timed,
)
from growth import MAX_GROWTH, long_answers, many_steps, stored_conversations

from locum.server.audit.mock_model import script

PART_SECONDS = 600
TURN_MS = 10
HELP_MS = 300
ASK_MS = 300
IDLE_MB = 90
TICK_MS = 10
ERAS = {"legacy": "with a handshake", "auto": "2026-07-28"}


async def turn_cost(options):
    for transport in ("stdio", "http"):
        for mode, era in ERAS.items():
            with scratch_user() as user:
                async with getattr(user, transport)(mode=mode) as locum:
                    first = await say_back(locum)
                    for name, conversation in (("Follow-up", first.conversation), ("New conversation", "")):
                        ms = await median_ms(options.runs * 20, say_back, locum, conversation)
                        yield f"{name}, {transport}, {era}", ms, "ms", TURN_MS


async def idle(options):
    seconds = 2 * options.runs
    with scratch_user() as user:
        user.configure(idle_timeout=1)
        async with user.stdio() as locum:
            await locum.tools()
            for when in ("before any ask", "after its agents were retired"):
                require(not await left_after(10, locum.descendants), f"An agent is running {when}.")
                await anyio.sleep(1)
                before = sum(locum.process.cpu_times()[:2])
                await anyio.sleep(seconds)
                spent = round((sum(locum.process.cpu_times()[:2]) - before) * 1000)
                yield f"Idle server {when}: memory", rss([locum.process]), "MB", IDLE_MB
                yield f"Idle server {when}: CPU in {seconds} s", spent, "ms", TICK_MS
                await at_once(lambda: say_back(locum), 8)


@asynccontextmanager
async def fake_agent(options):
    """A user, and how to word a prompt whose answer comes from `levels` further down."""

    def prompt(mark, levels=0):
        step = ["say", mark]
        for _ in range(levels):
            step = harness.delegate(step)
        return harness.steps(step)

    with scratch_user() as user:
        yield "fake", user, prompt


@asynccontextmanager
async def real_agent(options):
    def prompt(mark, levels=0):
        return script.call("locum:ask_agent", prompt=prompt(mark, levels - 1)) if levels else script.say(mark)

    async with real_user(options.agent) as (user, _):
        yield options.agent, user, prompt


async def shell(options):
    async def run(user, expected, *arguments):
        done = await user.run(*arguments)
        require(done.returncode == 0 and expected in done.stdout, done.stdout + done.stderr)

    with scratch_user() as user:
        yield "`locum --help`", await median_ms(options.runs, run, user, "serve", "--help"), "ms", HELP_MS
        floor = [sys.executable, "-c", "import mcp"]
        yield f"`python -c '{floor[-1]}'`", await median_ms(options.runs, anyio.run_process, floor), "ms", None
    for kind in (fake_agent, real_agent):
        async with kind(options) as (agent, user, prompt):
            ms = await median_ms(options.runs, run, user, "answered", "ask", prompt("answered"))
            yield f"`locum ask`, {agent}", ms, "ms", ASK_MS if agent == "fake" else None


async def models(options):
    async def list_all(locum, count):
        listed, offset = [], 0
        while offset is not None:
            result = await locum.call("list_models", agent="fake", offset=offset)
            listed, offset = listed + result.answer.splitlines(), result.next_offset
        require(len(set(listed)) == len(result.models or ()) == count, result.head)

    for count in (6, 600):
        with scratch_user() as user:
            user.configure(agents={"fake": harness.fake(extra=count - 2)})
            async with user.stdio() as locum:
                await say_back(locum)
                seconds, _ = await timed(list_all(locum, count))
                yield f"list_models, {count} models, first call", seconds * 1000, "ms", None
                ms = await median_ms(options.runs, list_all, locum, count)
                yield f"list_models, {count} models, again", ms, "ms", None


async def chain(options):
    async def ask(locum, prompt):
        mark = secrets.token_hex(4)
        result = await locum.ask(prompt(mark, levels=2))
        require(result.text.count("status: done") == 3 and mark in result.answer, result.text)

    for kind in (fake_agent, real_agent):
        async with kind(options) as (agent, user, prompt):
            user.env["LOCUM_MAX_DEPTH"] = "3"
            async with user.stdio() as locum:
                yield (
                    f"Three-level chain, {agent}",
                    await median_ms(options.runs, ask, locum, prompt, pause=1),
                    "ms",
                    None,
                )


async def resume(options):
    for kind in (fake_agent, real_agent):
        async with kind(options) as (agent, user, prompt):
            conversation, times = "", []
            for run in range(options.runs + 1):
                async with user.stdio() as locum:
                    seconds, result = await timed(locum.ask(prompt(f"turn{run}"), conversation=conversation))
                    require("could not resume" not in result.head, result.head)
                    conversation = checked(result, f"turn{run}").conversation
                    times.append(seconds * 1000)
            yield f"Resuming after a restart, {agent}", statistics.median(times[1:]), "ms", None


async def prompts(options):
    async def ask(locum, size):
        checked(await locum.ask("word " * (size // 5) + "\n" + harness.steps(["say", "read"])), "read")

    with scratch_user() as user:
        async with user.stdio() as locum:
            for name, size in (("1 KB", 1000), ("1 MB", MB)):
                yield f"A {name} prompt", await median_ms(options.runs, ask, locum, size), "ms", None


async def crowd(options):
    with scratch_user() as user:
        async with user.stdio() as locum:
            ms = await median_ms(options.runs, at_once, lambda: say_back(locum), 32, pause=1)
            yield "32 new conversations at once", ms, "ms", None
            yield "The server and its agents after that", rss([locum.process, *locum.descendants()]), "MB", None


def figure_row(report, case, value, unit, most):
    verdict = most and report.check(value <= most, f"{case}: {value:.1f} {unit}, over {most}")
    return [case, amount(value, unit), f"{most} {unit}: {verdict}" if most else ""]


def growth_row(report, case, small, large, unit):
    verdict = report.check(large <= small * MAX_GROWTH, f"{case}: {small:.1f}, then {large:.1f} {unit}")
    return [case, amount(small, unit), amount(large, unit), f"{large / small:.1f}x", verdict]


def amount(value, unit):
    return f"{value:,.{1 if value < 100 else 0}f} {unit}"


FIGURES = {"turn": turn_cost} | {part.__name__: part for part in (idle, shell, models, chain, resume, prompts, crowd)}
GROWTH = {"answers": long_answers, "store": stored_conversations, "steps": many_steps}


async def rows_of(parts, row, report, options):
    rows = []
    for name, part in parts.items():
        if name in (options.part or parts):
            print(name, file=sys.stderr)
            try:
                with anyio.fail_after(PART_SECONDS):
                    async for found in part(options):
                        rows.append(row(report, *found))
            except Exception as error:  # noqa: BLE001
                report.check(False, f"{name}: {cause(error)}")
    return rows


async def main(options):
    report = Report()
    if rows := await rows_of(FIGURES, figure_row, report, options):
        report.table(["Case", "Figure", "At most"], rows)
    if rows := await rows_of(GROWTH, growth_row, report, options):
        report.table(["Case", "Small", "Large", "Growth", "In proportion"], rows)
    return report.status()


if __name__ == "__main__":
    parser = flags(__doc__)
    parser.add_argument("--part", action="append", choices=FIGURES | GROWTH, help="repeatable; by default all")
    parser.add_argument("--runs", type=positive, default=5, help="samples for each median; a turn takes 20 times that")
    parser.add_argument("--agent", choices=pinned.STYLES, default="claude", help="the real agent")
    parser.add_argument("--answer-bytes", type=positive, default=MB, help="the smaller answer")
    parser.add_argument("--stored", type=positive, default=1000, help="the smaller number of stored conversations")
    parser.add_argument("--steps", type=positive, default=1000, help="the smaller number of steps in a turn")
    sys.exit(anyio.run(main, parser.parse_args()))
