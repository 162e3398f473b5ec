"""Runs Locum beside rutherford-mcp-server, nexus-mcp and acpx, on the same real agents and the same instant model.

The rivals are installed in the tests' cache on first use, and need Python 3.12; `python tests/pinned.py` installs the
agents. nexus runs the claude and codex that its SDKs bundle. Each tool gets an emptied environment and a new home
with a provider and nothing else. Update checks and probes for local models are off, and HTTPS goes to a proxy on
loopback that refuses. The model answers at once, so the figures are overhead only.

For each agent and tool, an untimed start and ask come first. New conversations and follow-ups then alternate. Last,
the tool is started afresh three times, for its start, its first ask, and 8 new conversations at once; that burst is
not repeated once it has taken 5 s in all. Asks are 2 s apart, and each figure is a median. Memory is the peak of the
summed RSS of the tool and all that it started. Bytes count every request for one new conversation.

Every answer is checked, and so is the history that the model received. A rival's failure is shown. Exits 1 if Locum
fails, or misses a target against the rivals that were run.
"""

import json
import os
import secrets
import statistics
import subprocess
import sys
from collections import defaultdict
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
from common import (
    Report,
    at_once,
    cause,
    end,
    flags,
    left_after,
    positive,
    processes_of,
    real_user,
    require,
    rss,
    sampling,
    timed,
)
from drivers import DRIVERS

from locum.bridge.system.supervisor import adopt_orphans
from locum.server.audit.mock_model.script import say

STYLES = ("claude", "copilot", "codex", "gemini", "opencode-1", "opencode-2")
GAP_SECONDS = 2
ASK_SECONDS = 120
BURST = 8
BURST_BUDGET_SECONDS = 5
FIGURES = {
    "start": "Start to tools/list, s",
    "first": "First ask, s",
    "new": "New conversation, s",
    "follow": "Follow-up, s",
    "burst": f"{BURST} at once, s",
    "memory": f"{BURST} at once, MB",
    "bytes": "Bytes to the model",
}
RIVALS = [name for name in DRIVERS if name != "locum"]
TARGETS = {
    "start": (1.5, RIVALS),
    "first": (1 / 1.15, [name for name in RIVALS if DRIVERS[name].speaks_acp]),
    "new": (5, RIVALS),
    "follow": (5, RIVALS),
    "burst": (2, RIVALS),
    "memory": (1, RIVALS),
}
"""The least ratio of a rival's figure to Locum's, and the rivals whose best figure counts."""
OWN_TARGETS = {"claude": {"first": (1 / 1.5, RIVALS), "new": (8, RIVALS), "follow": (8, RIVALS)}}


class Contest:
    """One tool on one agent."""

    def __init__(self, driver, model):
        self.driver, self.model = driver, model
        self.samples = defaultdict(list)

    async def run(self, runs):
        async with self.started():
            mark, handle = await self.ask(self.driver.open)
            for _ in range(runs):
                await anyio.sleep(GAP_SECONDS)
                self.model.requests.clear()
                await self.time("new", self.ask(self.driver.ask))
                await anyio.sleep(GAP_SECONDS)
                self.samples["bytes"].append(sum(request.size for request in self.model.requests))
                require(not self.sent(mark), "A new conversation had the history of another.")
                seconds, (later, handle) = await timed(self.ask(self.driver.ask, handle))
                require(self.sent(mark, later), "A follow-up had no history.")
                self.samples["follow"].append(seconds)
        for _ in range(runs):
            async with self.started() as seconds:
                self.samples["start"] += [seconds] if seconds else []
                await self.time("first", self.ask(self.driver.ask))
                if sum(self.samples["burst"]) < BURST_BUDGET_SECONDS:
                    await anyio.sleep(GAP_SECONDS)
                    await self.burst()

    @asynccontextmanager
    async def started(self):
        """Nothing of one start is left to help or hinder the next."""
        with anyio.fail_after(20 * ASK_SECONDS):
            async with self.driver.started() as seconds:
                yield seconds
        end(await left_after(0.5, lambda: processes_of(self.driver.user)))

    async def burst(self):
        async with sampling(lambda: rss(processes_of(self.driver.user)), every=0.1) as sizes:
            await self.time("burst", at_once(lambda: self.ask(self.driver.ask), BURST))
        self.samples["memory"].append(max(sizes))

    async def time(self, figure, work):
        seconds, _ = await timed(work)
        self.samples[figure].append(seconds)

    async def ask(self, how, *handle):
        mark = "mark" + secrets.token_hex(4)
        with anyio.fail_after(ASK_SECONDS):
            answer, handle = await how(say(mark), *handle)
        # Some tools add warnings to the answer.
        require(mark in answer and say(mark) not in answer and self.sent(mark), f"It answered {answer!r}.")
        return mark, handle

    def sent(self, *marks):
        return any(all(mark in request.text for mark in marks) for request in self.model.requests)


def spare_opencode_its_download(user):
    """Unless it is isolated, opencode 1 fetches this package at each start until it has it, as a real home would."""
    config = user.home / ".config/opencode"
    (config / "node_modules").mkdir()
    lock = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
    (config / "package-lock.json").write_text(json.dumps(lock))


async def measure(style, tool, runs):
    """Its medians, as far as it got, and why it got no further."""
    print(f"{style}: {tool}", file=sys.stderr)
    failure = None
    async with real_user(style) as (user, model):
        if style == "opencode-1":
            spare_opencode_its_download(user)
        contest = Contest(DRIVERS[tool](user, style), model)
        try:
            await contest.run(runs)
        except Exception as error:  # noqa: BLE001
            failure = cause(error)
    return {figure: statistics.median(each) for figure, each in contest.samples.items() if each}, failure


def shown(figure, value):
    if value is None:
        return ""
    return f"{value:,.0f}" if figure in ("memory", "bytes") else f"{value:.{3 if value < 0.1 else 2}f}"


def best(figures, figure, among):
    """The lowest figure of those tools, with the tool's name."""
    return min(((figures[tool][figure], tool) for tool in among if figure in figures.get(tool, {})), default=None)


def comparisons(report, style, figures):
    for figure, name in FIGURES.items():
        ours, theirs = figures.get("locum", {}).get(figure), best(figures, figure, RIVALS)
        if not (ours and theirs):
            continue
        value, rival = theirs
        ratio = f"{value / ours:.2f}x" + (f", **{rival} wins**" if value < ours else "")
        least, among = (TARGETS | OWN_TARGETS.get(style, {})).get(figure, (0, []))
        target = ""
        if bar := best(figures, figure, among):
            reached = f"{least:.2g}x" + ("" if bar == theirs else f" against {bar[1]} (is {bar[0] / ours:.2f}x)")
            fault = f"{style}, {name}: {bar[0] / ours:.2f}x against {bar[1]}, not {least:.2g}x"
            target = f"{reached}: {report.check(bar[0] / ours >= least, fault)}"
        yield [style, name, shown(figure, ours), f"{shown(figure, value)} ({rival})", ratio, target]


async def main(options):
    report, results, failures = Report(), defaultdict(dict), []
    for style in options.agent or STYLES:
        for tool in options.tool or DRIVERS:
            if style in (DRIVERS[tool].styles or STYLES):
                results[style][tool], failure = await measure(style, tool, options.runs)
                failures += [[style, tool, failure]] if failure else []
                report.check(not (failure and tool == "locum"), f"Locum on {style}: {failure}")
    rows = [
        [style, tool, *(shown(figure, medians.get(figure)) for figure in FIGURES)]
        for style, figures in results.items()
        for tool, medians in figures.items()
    ]
    report.table(["Agent", "Tool", *FIGURES.values()], rows)
    if rows := [row for style, figures in results.items() for row in comparisons(report, style, figures)]:
        report.table(["Agent", "Figure", "Locum", "Best rival", "Rival / Locum", "Target"], rows)
    if failures:
        report.table(["Agent", "Tool", "Stopped by"], failures)
    return report.status()


def python_for_rivals():
    """uv finds a Python on the PATH, but not one that pyenv has left inactive."""
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    return str(max(pyenv.glob("versions/3.12.*/bin/python"), default="3.12"))


def fork_beneath_a_reaper():
    """rutherford waits until its orphans are reaped, which a container's init may put off for seconds."""
    if sys.platform == "linux" and (child := os.fork()):
        adopt_orphans()
        while (ended := os.wait())[0] != child:
            pass
        sys.exit(os.waitstatus_to_exitcode(ended[1]))


if __name__ == "__main__":
    parser = flags(__doc__)
    parser.add_argument("--agent", action="append", choices=STYLES, help="repeatable; by default all")
    parser.add_argument("--tool", action="append", choices=DRIVERS, help="repeatable; by default all")
    parser.add_argument("--runs", type=positive, default=3, help="samples for each median")
    parser.add_argument("--python", default=python_for_rivals(), help="the Python 3.12 to install rivals with")
    given = parser.parse_args()
    try:
        for name in given.tool or DRIVERS:
            DRIVERS[name].install(given.python)
    except (subprocess.SubprocessError, OSError) as error:
        sys.exit(f"Cannot install {name}: {error} Name a Python 3.12 with --python, or leave it out with --tool.")
    fork_beneath_a_reaper()
    sys.exit(anyio.run(main, given))
