"""The parts of sizes.py that compare a size with ten times that size."""

import re
import statistics
from contextlib import closing, suppress
from pathlib import Path

from common import MB, checked, harness, median_ms, processes_of, require, sampling, say_back, scratch_user, timed

from locum.server.store.database import Store
from locum.server.store.records import Conversation, Outcome

MAX_GROWTH = 10 * 1.2
CHUNK = "word " * 20
LOGS = {"`locum log`": 20, "`locum log --last 0`": 0}


def peak(processes):
    """The most memory that any of them has held, in MB."""
    sizes = [0]
    for process in processes:
        with suppress(OSError):
            sizes += map(int, re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()))
    return max(sizes) * 1024 / MB


async def long_answers(options):
    """Each answer comes in chunks of 100 bytes, to a new server, so that the peak is its own."""
    sizes, medians = (options.answer_bytes, options.answer_bytes * 10), []
    for size in sizes:
        runs = [await long_answer(max(1, size // len(CHUNK))) for _ in range(options.runs)]
        medians.append({case: statistics.median(run[case] for run in runs) for case in runs[0]})
    for (case, unit), small in medians[0].items():
        yield f"A {sizes[0] / MB:g} MB and a {sizes[1] / MB:g} MB answer: {case}", small, medians[1][case, unit], unit


async def long_answer(chunks):
    with scratch_user() as user:
        async with user.stdio() as locum:
            await say_back(locum)
            before = peak([locum.process])
            first, result = await timed(locum.ask(harness.steps(["say", CHUNK, 1, chunks])))
            rest, whole = await timed(locum.whole(result))
            require(result.status == "done" and whole == CHUNK * chunks, f"{result.head}: {len(whole)} bytes")
            after = peak([locum.process])
    return {
        ("first page", "ms"): first * 1000,
        ("all pages", "ms"): (first + rest) * 1000,
        ("the server's peak memory", "MB"): after,
        # An answer can fit in memory that the server had freed, but takes no less than its own size.
        ("of which for the answer", "MB"): max(after - before, len(whole) / MB),
    }


async def stored_conversations(options):
    counts = options.stored, options.stored * 10
    small, large = [await with_stored(count, options.runs) for count in counts]
    for (case, unit), value in small.items():
        yield f"{counts[0]:,} and {counts[1]:,} stored conversations: {case}", value, large[case, unit], unit


async def with_stored(count, runs):
    async def get(locum):
        checked(await locum.call("get_answer", conversation=ids[count // 2]), ids[count // 2] * 100)

    async def log(last):
        done = await user.run("log", "--last", last)
        require(set(re.findall(r"\bc[0-9a-f]{10}\b", done.stdout)) == set(ids[-last:]), done.stdout + done.stderr)

    figures = {}
    with scratch_user() as user:
        ids = await fill_store(user, count)
        for case, last in LOGS.items():
            figures[case, "ms"] = await median_ms(runs, log, last)
            async with sampling(lambda: peak(processes_of(user)), every=0.01) as sizes:
                await log(last)
            figures[f"{case}, peak memory", "MB"] = max(sizes)
        async with user.stdio() as locum:
            figures["ask_agent", "ms"] = await median_ms(runs * 4, say_back, locum)
            figures["get_answer", "ms"] = await median_ms(runs * 4, get, locum)
            figures["the server's peak memory", "MB"] = peak([locum.process])
    return figures


async def fill_store(user, count):
    """Conversations of one turn, with a prompt and an answer of about 1 KB. Gives their ids, oldest first."""
    ids = []
    with closing(Store(user.state)) as store:
        for _ in range(count):
            conversation = Conversation("fake", str(user.project), "read")
            turn = await store.begin_turn(conversation, CHUNK * 10, Outcome())
            outcome = Outcome(status="done", model="small")
            await store.finish_turn(turn, conversation, outcome, steps=[], answer=conversation.id.encode() * 100)
            ids.append(conversation.id)
    return ids


async def many_steps(options):
    counts = options.steps, options.steps * 10
    small, large = [await with_steps(count) for count in counts]
    for (case, unit), value in small.items():
        yield f"A turn of {counts[0]:,} and {counts[1]:,} steps: {case}", value, large[case, unit], unit


async def with_steps(count):
    """Each step is a call to read_file."""
    with scratch_user() as user:
        user.configure(max_steps=count)
        (user.project / "note.txt").write_text("A note.")
        async with user.stdio() as locum:
            await say_back(locum)
            prompt = harness.steps(*[["use", "read_file", {"path": "note.txt"}]] * count, ["say", "read"])
            turn, result = await timed(locum.ask(prompt, wait=500))
            checked(result, "read")
            memory = peak([locum.process])
        showing, log = await timed(user.run("log", result.conversation))
        require(log.stdout.count(") -> ok") == count, result.head)
    return {
        ("the turn", "ms"): turn * 1000,
        ("the server's peak memory", "MB"): memory,
        ("`locum log ID`", "ms"): showing * 1000,
    }
