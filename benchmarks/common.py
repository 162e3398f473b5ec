"""What the benchmarks share: the test harness, a made-up user, process counts, and Markdown reports."""

import argparse
import os
import platform
import re
import secrets
import socket
import statistics
import sys
import tempfile
import time
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

import anyio
import psutil
from anyio import to_thread

from locum.bridge.style import loader
from locum.bridge.style.canaries import builtin_canaries
from locum.server import __version__
from locum.server.audit.mock_model.model import scripted_model
from locum.server.audit.planting import plant

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

import harness
import pinned

MB = 1_000_000
MAX_FAULTS_SHOWN = 20


class WrongAnswer(Exception):
    """A figure would be meaningless, since the work was not done."""


def flags(description):
    return argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)


def positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


@contextmanager
def scratch_user():
    """A user with a home and a cache of their own. Whatever still runs there afterwards is ended."""
    with tempfile.TemporaryDirectory(prefix="locum-bench-", ignore_cleanup_errors=True) as scratch:
        root = Path(scratch).resolve()
        user = harness.User(root, root / "cache")
        try:
            yield user
        finally:
            end(processes_of(user))


@asynccontextmanager
async def real_user(*styles):
    """A user with pinned agents on their PATH, and the scripted model that their home names as the provider."""
    bins = await to_thread.run_sync(pinned.bins)
    async with scripted_model() as model:
        with scratch_user() as user, socket.socket() as refusing:
            planted = plant(
                user.home.parent, [builtin_canaries(style) for style in styles], model.url, provider_only=True
            )
            path = [str(bins[name]) for name in (*styles, "node")]
            user.env |= planted.env | {"PATH": ":".join([*path, "/usr/bin", "/bin"])}
            # Agents that call home meet a proxy that refuses at once, with or without a network.
            refusing.bind(("127.0.0.1", 0))
            user.env["HTTPS_PROXY"] = f"http://127.0.0.1:{refusing.getsockname()[1]}"
            user.env["NO_PROXY"] = "127.0.0.1,localhost"
            user.configure(agents={agent_of(style): {} for style in styles})
            yield user, model


def agent_of(style):
    return loader.built_in()[style].agent or style


def processes_of(user):
    """What runs in the user's scratch directory, and all beneath that. A daemon has no other tie to its starter."""
    found = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process not in found and Path(process.cwd()).is_relative_to(user.home.parent):
                found |= {process, *process.children(recursive=True)}
    return harness.alive(found)


def end(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def rss(processes):
    """Summed resident memory, in MB."""
    return _summed_mb(processes, lambda process: process.memory_info().rss)


def pss(processes):
    """Summed proportional set size, in MB. Memory that several processes share counts once."""
    return _summed_mb(processes, lambda process: process.memory_full_info().pss)


def _summed_mb(processes, size_of):
    total = 0
    for process in processes:
        with suppress(psutil.Error):
            total += size_of(process)
    return total / MB


@asynccontextmanager
async def sampling(measure, every):
    """A list that gains what `measure` gives, every so many seconds and once more at the end."""
    samples = []

    async def sample():
        while True:
            await anyio.sleep(every)
            samples.append(await to_thread.run_sync(measure))

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(sample)
        yield samples
        tasks.cancel_scope.cancel()
    samples.append(measure())


async def timed(work):
    """The seconds that an awaitable takes, and what it gives."""
    began = time.perf_counter()
    result = await work
    return time.perf_counter() - began, result


async def median_ms(runs, work, *arguments, pause=0.05):
    """The median time of `work`, after an untimed run."""
    times = []
    for _ in range(runs + 1):
        times.append((await timed(work(*arguments)))[0] * 1000)
        await anyio.sleep(pause)
    return statistics.median(times[1:])


async def at_once(work, count):
    async with anyio.create_task_group() as tasks:
        for _ in range(count):
            tasks.start_soon(work)


def require(holds, what):
    if not holds:
        raise WrongAnswer(what)


def checked(result, answer):
    require((result.status, result.answer) == ("done", answer), result.text)
    return result


async def say_back(locum, conversation=""):
    """One checked turn of the fake agent."""
    mark = secrets.token_hex(4)
    return checked(await locum.ask(harness.steps(["say", mark]), conversation=conversation), mark)


async def left_after(seconds, find):
    """What `find` still finds once it has had that long to find nothing."""
    with anyio.move_on_after(seconds):
        while find():
            await anyio.sleep(0.02)
    return find()


def cause(error):
    """One short line, free of the groups that task groups wrap around an exception."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return " ".join(f"{type(error).__name__}: {error}".split())[:300]


def machine():
    cpuinfo = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", cpuinfo.read_text() if cpuinfo.exists() else "")
    return (
        f"Locum {__version__}, Python {platform.python_version()}, {platform.system()} {platform.machine()}, "
        f"{os.cpu_count()} cores{f' of {named[1]}' if named else ''}, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB of memory, load {os.getloadavg()[0]:.1f} at the start"
    )


class Report:
    """Markdown on standard output, and the faults that decide the exit status."""

    def __init__(self):
        self.faults = []
        command = " ".join(["python", f"benchmarks/{Path(sys.argv[0]).name}", *sys.argv[1:]])
        print(f"`{command}`: {machine()}.", flush=True)

    def table(self, head, rows):
        lines = [f"| {' | '.join(str(cell).replace('|', '/') for cell in row)} |" for row in [head, *rows]]
        print("", lines[0], "|---" * len(head) + "|", *lines[1:], sep="\n", flush=True)

    def check(self, holds, fault):
        """Note `fault` unless the check holds, and give the word for a table."""
        if not holds:
            self.faults.append(fault)
        return "met" if holds else "**missed**"

    def status(self):
        if self.faults:
            shown = (f"- {' '.join(fault.split())[:600]}" for fault in self.faults[:MAX_FAULTS_SHOWN])
            print(f"\nFailed checks: {len(self.faults)}", *shown, sep="\n")
        return int(bool(self.faults))
