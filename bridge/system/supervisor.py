"""Runs a command, and ends it and all its descendants when the server closes a pipe.

Run as `python -I -S supervisor.py FD MARK COMMAND...`. The pipe closes however the server ends, SIGKILL included,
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
    import ctypes  # Slow to import, and only Linux needs it.

    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def with_descendants(roots: set[int], parents: dict[int, int]) -> set[int]:
    """The processes in `roots` and all beneath them, apart from this one."""
    found = set(roots)
    while children := {pid for pid, parent in parents.items() if parent in found} - found:
        found |= children
    return found - {os.getpid()}


def has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def descendants_from_proc() -> set[int]:
    if not has_children():  # Every orphan is ours, so there is no need to read each process of the machine.
        return set()
    parents = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{pid}/stat", "rb") as stat:
                # The program's name comes first, in parentheses, and may hold anything.
                after_name = stat.read().rpartition(b")")[2]
            parents[int(pid)] = int(after_name.split()[1])
        except (OSError, IndexError):
            continue
    return with_descendants({os.getpid()}, parents)


def descendants_from_ps(group: int, mark: str) -> set[int]:
    """macOS has no subreaper: an orphan is known by its group, or by the mark that it inherited.

    The listing holds other processes' environments, so it must never be logged.
    """
    import subprocess  # Slow to import, and Linux does not need it.

    with_environment = "-E" if sys.platform == "darwin" else "e"
    command = ["/bin/ps", "axww", with_environment, "-o", "pid=,ppid=,pgid=,command="]
    parents = {}
    roots = set()
    for line in subprocess.run(command, capture_output=True, check=False).stdout.splitlines():
        fields = line.split(None, 3)
        if len(fields) < 4 or not all(field.isdigit() for field in fields[:3]):
            continue
        pid, parent, process_group = map(int, fields[:3])
        parents[pid] = parent
        if process_group == group or f"{MARK_VARIABLE}={mark}".encode() in fields[3]:
            roots.add(pid)
    return with_descendants(roots, parents)


def reap(statuses: dict[int, int]) -> None:
    """Collect every child that has exited, and note its exit status."""
    while True:
        try:
            pid, status = os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            return
        if pid == 0:
            return
        statuses[pid] = os.waitstatus_to_exitcode(status)


def wait_for_stop(*, parent_pipe: int, signal_pipe: int, child: int, statuses: dict[int, int]) -> None:
    """Return when the command exits, the server closes its pipe, or a signal tells this process to stop."""
    while child not in statuses:
        statuses.clear()  # Adopted orphans would otherwise pile up here.
        readable, _, _ = select.select([parent_pipe, signal_pipe], [], [])
        if parent_pipe in readable:
            return
        signals = set(os.read(signal_pipe, 512))
        if signals != {signal.SIGCHLD}:
            return
        reap(statuses)


def send_signal(pids: set[int], number: int) -> None:
    for pid in pids:
        try:
            os.kill(pid, number)
        except OSError:
            continue


def end_descendants(*, child: int, mark: str, statuses: dict[int, int], subreaper: bool) -> None:
    """Send SIGTERM once to each descendant, and SIGKILL to those that are still there after a while."""
    kill_at = time.monotonic() + SECONDS_BEFORE_KILL
    give_up_at = kill_at + SECONDS_BEFORE_KILL
    terminated: set[int] = set()
    while True:
        living = descendants_from_proc() if subreaper else descendants_from_ps(child, mark)
        if not living:
            return
        if time.monotonic() > kill_at:
            send_signal(living, signal.SIGKILL)
        else:
            send_signal(living - terminated, signal.SIGTERM)
        if time.monotonic() > give_up_at:
            return  # What is left belongs to another user, or is stuck in the kernel.
        terminated |= living
        time.sleep(0.01)
        reap(statuses)


def open_signal_pipe() -> int:
    """Turn signals into bytes on a pipe, so that one `select` can wait for them and for the server."""
    read_end, write_end = os.pipe()
    os.set_blocking(write_end, False)
    signal.set_wakeup_fd(write_end)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    return read_end


def supervise(parent_pipe: int, mark: str, command: list[str], subreaper: bool) -> int:
    """Run `command`, end all that it started, and return its exit status as a shell would."""
    os.set_inheritable(parent_pipe, False)
    if subreaper:
        adopt_orphans()
    signal_pipe = open_signal_pipe()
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
    wait_for_stop(parent_pipe=parent_pipe, signal_pipe=signal_pipe, child=child, statuses=statuses)
    end_descendants(child=child, mark=mark, statuses=statuses, subreaper=subreaper)
    status = statuses.get(child, 1)
    if status < 0:
        return 128 - status  # A signal ended the command.
    return status


if __name__ == "__main__":
    sys.exit(supervise(int(sys.argv[1]), mark=sys.argv[2], command=sys.argv[3:], subreaper=sys.platform == "linux"))
