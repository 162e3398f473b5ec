"""Runs a command, and ends it and all its descendants when the server lets go of a pipe.

Run as `python -I -S keeper.py FD MARK COMMAND...`. The pipe closes however the server ends, SIGKILL included,
so stopping, crashing and being killed share one path. This file imports little, as it starts once per agent.
"""

import os
import select
import signal
import sys
import time

MARK_VARIABLE = "LOCUM_KEEPER"
PR_SET_CHILD_SUBREAPER = 36
SECONDS_BEFORE_KILL = 1.0


def adopt_orphans() -> None:
    """Have Linux hand us every orphan beneath us, so that no daemon escapes the walk."""
    import ctypes

    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def beneath(roots: set[int], parents: dict[int, int]) -> set[int]:
    found = set(roots)
    while children := {pid for pid, parent in parents.items() if parent in found} - found:
        found |= children
    return found - {os.getpid()}


def descendants_from_proc() -> set[int]:
    parents = {}
    for entry in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{entry}/stat", "rb") as stat:
                parents[int(entry)] = int(stat.read().rpartition(b")")[2].split()[1])
        except (OSError, IndexError):
            continue
    return beneath({os.getpid()}, parents)


def descendants_from_ps(group: int, mark: str) -> set[int]:
    """macOS has no subreaper: an orphan is known by its group, or by the mark that it inherited.

    The listing holds other processes' environments, so it must never be logged.
    """
    import subprocess

    with_environment = "-E" if sys.platform == "darwin" else "e"
    command = ["/bin/ps", "axww", with_environment, "-o", "pid=,ppid=,pgid=,command="]
    parents, roots = {}, set()
    for line in subprocess.run(command, capture_output=True, check=False).stdout.splitlines():
        fields = line.split(None, 3)
        if len(fields) == 4 and all(field.isdigit() for field in fields[:3]):
            pid = int(fields[0])
            parents[pid] = int(fields[1])
            if int(fields[2]) == group or f"{MARK_VARIABLE}={mark}".encode() in fields[3]:
                roots.add(pid)
    return beneath(roots, parents)


def reap(statuses: dict[int, int]) -> None:
    try:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            statuses[ended[0]] = os.waitstatus_to_exitcode(ended[1])
    except ChildProcessError:
        return


def wait_for_the_end(leash: int, wakeup: int, child: int, statuses: dict[int, int]) -> None:
    while child not in statuses:
        statuses.clear()
        if leash in select.select([leash, wakeup], [], [])[0] or set(os.read(wakeup, 512)) != {signal.SIGCHLD}:
            return
        reap(statuses)


def end_all(child: int, mark: str, statuses: dict[int, int], subreaper: bool) -> None:
    deadline = time.monotonic() + SECONDS_BEFORE_KILL
    warned: set[int] = set()
    while living := descendants_from_proc() if subreaper else descendants_from_ps(child, mark):
        late = time.monotonic() > deadline
        for pid in living if late else living - warned:
            try:
                os.kill(pid, signal.SIGKILL if late else signal.SIGTERM)
            except OSError:
                continue
        if time.monotonic() > deadline + SECONDS_BEFORE_KILL:
            return  # What is left is not ours to end: another user's, or stuck in the kernel.
        warned |= living
        time.sleep(0.01)
        reap(statuses)


def keep(leash: int, mark: str, command: list[str], subreaper: bool) -> int:
    os.set_inheritable(leash, False)
    if subreaper:
        adopt_orphans()
    wakeup, waker = os.pipe()
    os.set_blocking(waker, False)
    signal.set_wakeup_fd(waker)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    try:
        child = os.posix_spawnp(
            command[0],
            command,
            {**os.environ, MARK_VARIABLE: mark},
            setpgroup=0,
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),
        )
    except OSError as error:
        print(f"cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        return 127
    # Our copies of the pipes would hide from the server that the command has closed its own.
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(null, descriptor)
    statuses: dict[int, int] = {}
    wait_for_the_end(leash, wakeup, child, statuses)
    end_all(child, mark, statuses, subreaper)
    status = statuses.get(child, 1)
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(keep(int(sys.argv[1]), sys.argv[2], sys.argv[3:], subreaper=sys.platform == "linux"))
