"""Tries each stated limit from just above it, and checks that Locum says so, in bounded time and memory.

Each case of `limit_cases.py` has a folder of its own. All run one after another on one server over HTTP, whose data
segment is capped at 2 GB, as is that of all that it starts. A case must end as the docs say within its time, and the
server's peak memory must stay under 600 MB. A second client calls the server throughout, and must never wait 5 s.
Afterwards the server must answer an ask.

`--large` runs instead the cases that make from 200,000 to 2,000,000 names, save a gigabyte, or read for 30 s.
This needs Linux.
"""

import resource
import sys

import anyio
import limit_cases
from common import MB, Report, cause, flags, say_back, scratch_user, timed
from growth import peak

DATA_CAP_BYTES = 2000 * MB
MAX_PEAK_MB = 600
MAX_WAIT_SECONDS = 5
RESET_PEAK_MEMORY = "5"


async def keep_calling(locum, waits):
    while True:
        began = anyio.current_time()
        try:
            await locum.call("get_answer")
        finally:
            waits.append(anyio.current_time() - began)
        await anyio.sleep(0.1)


async def attempt(case, scene):
    """The fault that the case met, if any."""
    try:
        with anyio.fail_after(case.seconds):
            await case.run(scene)
            await say_back(scene.locum)
    except Exception as error:  # noqa: BLE001 - it is reported, and the other cases go on
        return cause(error)
    return ""


async def try_case(case, user, locum, report):
    scene = limit_cases.Scene(user, locum, user.project / case.run.__name__)
    scene.folder.mkdir()
    if case.prepare:
        await anyio.to_thread.run_sync(case.prepare, scene.folder)
    await anyio.Path(f"/proc/{locum.process.pid}/clear_refs").write_text(RESET_PEAK_MEMORY)
    waits = []
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(keep_calling, locum, waits)
        seconds, fault = await timed(attempt(case, scene))
        tasks.cancel_scope.cancel()
    memory, wait = peak([locum.process]), max(waits)
    if not fault and (memory > MAX_PEAK_MB or wait > MAX_WAIT_SECONDS):
        fault = f"{memory:.0f} MB, and another call waited {wait:.1f} s"
    verdict = report.check(not fault, f"{case.limit}: {fault}")
    return [case.limit, f"{seconds:.2f}", f"{memory:.0f}", f"{wait:.2f}", verdict]


async def main(options):
    report = Report()
    cases = [case for case in limit_cases.CASES if case.is_large == options.large]
    cases = [case for case in cases if options.match in case.limit]
    with scratch_user() as user:
        limit_cases.configure(user)
        async with user.http() as locum:
            locum.process.rlimit(resource.RLIMIT_DATA, (DATA_CAP_BYTES, DATA_CAP_BYTES))
            await say_back(locum)
            rows = [await try_case(case, user, locum, report) for case in cases]
    report.table(["Limit", "Seconds", "Peak memory, MB", "Longest wait of another call, s", "As stated"], rows)
    return report.status()


if __name__ == "__main__":
    parser = flags(__doc__)
    parser.add_argument("--large", action="store_true")
    parser.add_argument("--match", default="", help="run only the cases whose limit has this text")
    sys.exit(anyio.run(main, parser.parse_args()))
