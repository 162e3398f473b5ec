"""Times every feature through each interface that offers it, at a small and a large size, and checks every result.

The agent is the tests' fake one, which answers at once. The servers and the Python API stay open throughout, while
each command line starts Python and its agent anew. A figure is the median of up to `--runs` runs, in milliseconds.
The runs end early once they have taken two seconds, and a first run that took less than a second is not counted.

Exits 1 if a result is wrong.
"""

import statistics
import sys
import time

import anyio
import interface_cases
from common import Report, cause, flags, positive, scratch_user
from interface_cases import Scene
from interface_clients import all_interfaces

ENOUGH_SECONDS = 2
LONG_RUN_SECONDS = 1


async def repeat(case, scene, size, runs):
    """The median of each feature that the case times, in seconds."""
    began = time.monotonic()
    await case.run(scene, size)
    is_warm_up = time.monotonic() - began < LONG_RUN_SECONDS
    for number in range(runs if is_warm_up else runs - 1):
        is_counted = number > 0 or not is_warm_up
        if is_counted and time.monotonic() - began > ENOUGH_SECONDS:
            break
        await case.run(scene, size)
    first = 1 if is_warm_up else 0
    return {feature: statistics.median(times[first:]) for feature, times in scene.times.items()}


async def measure(case, user, clients, report, runs):
    """The cells of a case, by feature, size and interface."""
    helper = clients["stdio"]
    cells = {}
    for label, size in case.sizes.items():
        prepared = case.prepare and await case.prepare(Scene(user, helper, helper), size)
        for name, client in clients.items():
            if not hasattr(client, case.needs):
                continue
            try:
                medians = await repeat(case, Scene(user, client, helper, prepared), size, runs)
            except Exception as error:  # noqa: BLE001 - it is reported, and the other cases go on
                report.check(False, f"{case.run.__name__}, {label}, {name}: {cause(error)}")
                continue
            for feature, seconds in medians.items():
                cells.setdefault(feature, {}).setdefault(label, {})[name] = f"{seconds * 1000:,.0f}"
    return cells


async def main(options):
    report = Report()
    cases = [case for case in interface_cases.CASES if options.match in case.run.__name__]
    cells = {}
    with scratch_user() as user:
        interface_cases.set_up(user)
        async with all_interfaces(user) as clients:
            for case in cases:
                cells |= await measure(case, user, clients, report, options.runs)
    rows = [
        [feature, label, *(by_interface.get(name, "") for name in clients)]
        for feature, by_size in cells.items()
        for label, by_interface in by_size.items()
    ]
    report.table(["Feature", "Size", *(f"{name}, ms" for name in clients)], rows)
    return report.status()


if __name__ == "__main__":
    parser = flags(__doc__)
    parser.add_argument("--runs", type=positive, default=5)
    parser.add_argument("--match", default="", help="run only the cases whose function's name has this text")
    sys.exit(anyio.run(main, parser.parse_args()))
