"""The sandbox on Linux."""

import os
import platform
import shutil
import subprocess
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path

import anyio
from anyio.abc import Process

from locum.bridge.errors import LocumError
from locum.bridge.wording import quoted
from locum.server.sandbox.commands import BASH
from locum.server.sandbox.mounts import Mount, SandboxPlan, is_under

# Without --cap-drop, root could unmount a mask.
ISOLATION = ["--unshare-all", "--unshare-user", "--die-with-parent", "--new-session", "--as-pid-1", "--cap-drop", "ALL"]
# The sandbox's first process, whose end takes all the others with it. Its input is a pipe that closes when the
# server stops the command or dies. That also covers a death before bubblewrap has asked to be told of it.
# The closing `exit` keeps bash from giving its place to the command.
FIRST_PROCESS = """
exec 2>/dev/null
{ read -r; kill -TERM -1; read -rt 1 <> <(:); while :; do kill -KILL -1; done; } <&0 >/dev/null &
/bin/bash -c -- "$1" </dev/null 2>&1
exit
"""
SECONDS_BEFORE_KILL = 3
PINS = Path("/run/pins")
SHARED_MEMORY = Path("/dev/shm")
INSTALL_COMMANDS = {
    "debian": "apt-get install bubblewrap",
    "fedora": "dnf install bubblewrap",
    "arch": "pacman -S bubblewrap",
    "suse": "zypper install bubblewrap",
    "alpine": "apk add bubblewrap bash",
}


class Bubblewrap:
    """Runs a command in namespaces of its own, which hold only what the plan mounts."""

    name = "bubblewrap"
    can_relocate = True
    has_own_loopback = True

    def find(self, search_path: str) -> str | None:
        return shutil.which("bwrap", path=search_path)

    @asynccontextmanager
    async def start(self, executable: str, plan: SandboxPlan, command: str) -> AsyncIterator[Process]:
        # The options go in a file, since every user can read a command line. bubblewrap gets no variables,
        # as its own stay readable in /proc, and one such as LD_LIBRARY_PATH could lead it into the folder.
        with tempfile.TemporaryFile() as options, _Sources() as sources, anyio.CancelScope(shield=True):
            words = await anyio.to_thread.run_sync(lambda: list(_options(plan, sources)))
            options.write(b"".join(os.fsencode(word) + b"\0" for word in words))
            options.seek(0)
            process = await anyio.open_process(
                [executable, "--args", str(options.fileno()), *BASH, FIRST_PROCESS, "bash", command],
                stdin=subprocess.PIPE,
                env={},
                cwd="/",
                pass_fds=[options.fileno(), *sources.descriptors],
                start_new_session=True,
            )
        try:
            yield process
        finally:
            with anyio.CancelScope(shield=True):
                stderr = await _stop(process)
        if stderr and process.returncode:
            advice = "Try again. If it recurs, `locum doctor` tells the user why."
            raise LocumError("no_sandbox", "The sandbox could not start, so nothing was run.", advice, stderr)

    def remedy(self, executable: str | None, fault: str) -> str:
        if executable is None:
            return _how_to_install()
        if "Unknown option" in fault:
            return "Update bubblewrap to 0.10 or later, or to your system's latest security update of an older one."
        if os.path.exists("/.dockerenv") or os.path.exists("/run/.containerenv"):
            return (
                "A container must allow nested namespaces: start it with `--security-opt seccomp=unconfined "
                "--security-opt apparmor=unconfined --security-opt systempaths=unconfined`."
            )
        if _kernel_setting("kernel/apparmor_restrict_unprivileged_userns") == "1":
            return (
                "AppArmor keeps bubblewrap from making namespaces. As root, write `abi <abi/4.0>, profile bwrap "
                f"{executable} flags=(unconfined) {{ userns, }}` to /etc/apparmor.d/bwrap, and run "
                "`apparmor_parser -r /etc/apparmor.d/bwrap`."
            )
        if _kernel_setting("kernel/unprivileged_userns_clone") == "0":
            return "Allow user namespaces with `sudo sysctl kernel.unprivileged_userns_clone=1`."
        return "Update bubblewrap, and check that `sysctl user.max_user_namespaces` is above 0."


class _Sources(ExitStack):
    """The paths to mount, held open until bubblewrap has started.

    A command that is still running could swap a planned path for a link to any other. So bubblewrap is given a
    descriptor, checks that it has mounted that very file, and closes it.
    """

    def __init__(self) -> None:
        super().__init__()
        self.descriptors: list[int] = []

    def open(self, real_path: Path) -> str:
        with suppress(FileNotFoundError, NotADirectoryError):
            descriptor = os.open(real_path, os.O_PATH)
            self.callback(os.close, descriptor)
            if os.readlink(f"/proc/self/fd/{descriptor}") == str(real_path):
                self.descriptors.append(descriptor)
                return str(descriptor)
        cause = f"{quoted(str(real_path))} was moved while the sandbox was starting, so nothing was run."
        raise LocumError("no_sandbox", cause, "Try again.")


def _options(plan: SandboxPlan, sources: _Sources) -> Iterator[str]:
    yield from ISOLATION
    if plan.network:
        yield "--share-net"
    # The pins come first, so that bubblewrap has few mounts to read through for each of them.
    yield from _pins(plan, sources)
    # The sandbox's own /dev covers whatever the plan shows of the machine's, but for the folders in shared memory.
    in_shared_memory = [mount for mount in plan.mounts if is_under(mount.target, [SHARED_MEMORY])]
    elsewhere = [mount for mount in plan.mounts if not is_under(mount.target, [SHARED_MEMORY])]
    yield from _guarded_mounts(elsewhere, plan, sources)
    yield from ("--dev", "/dev")
    yield from _guarded_mounts(in_shared_memory, plan, sources)
    # As root, a writable /proc would leave the kernel's settings open.
    yield from ("--proc", "/proc", "--remount-ro", "/proc")
    for link, target in plan.links.items():
        yield from ("--symlink", str(target), str(link))
    masked_folders = [mount.target for mount in plan.mounts if mount.kind == "masked_folder"]
    for path in (*masked_folders, "/"):
        yield from ("--remount-ro", str(path))
    for name, value in plan.env.items():
        yield from ("--setenv", name, value)
    yield from ("--chdir", str(plan.folder.target))


def _guarded_mounts(mounts: list[Mount], plan: SandboxPlan, sources: _Sources) -> Iterator[str]:
    guards = []
    for mount in mounts:
        for guard in _guards(mount, plan):
            if guard not in guards:
                guards.append(guard)
                yield from ("--tmpfs", str(guard))
        yield from _mount_options(mount, sources)


def _mount_options(mount: Mount, sources: _Sources) -> list[str]:
    match mount.kind:
        case "read":
            return ["--ro-bind-fd", sources.open(mount.source), str(mount.target)]
        case "write":
            return ["--bind-fd", sources.open(mount.source), str(mount.target)]
        case "temporary" | "masked_folder":
            return ["--tmpfs", str(mount.target)]
        case "masked_file":
            # Such a mount allows no devices, so opening it fails, even for root.
            return ["--ro-bind", os.devnull, str(mount.target)]


def _pins(plan: SandboxPlan, sources: _Sources) -> Iterator[str]:
    """Linux refuses to rename a folder that is mounted over anywhere, so that is done in a second, covered view.

    Binding each folder onto itself would pin it too, but no file could then be renamed into it or out of it.
    """
    for mount, folders in plan.pinned.items():
        yield from ("--ro-bind-fd", sources.open(mount.source), str(PINS))
        for path in folders:
            name = path.relative_to(mount.target)
            if os.path.isdir(mount.source / name):
                yield from ("--tmpfs", str(PINS / name))
        yield from ("--tmpfs", str(PINS))


def _guards(mount: Mount, plan: SandboxPlan) -> Iterator[Path]:
    """An empty folder on the way to a mount inside the private temp or cache.

    Those outlast a command, which could otherwise leave a link there for bubblewrap to follow out of the sandbox.
    """
    for outer in plan.mounts:
        is_scratch = outer.kind == "write" and outer.source != outer.target and outer != plan.folder
        if is_scratch and mount.target != outer.target and is_under(mount.target, [outer.target]):
            first_name = mount.target.relative_to(outer.target).parts[0]
            if os.path.islink(outer.source / first_name):
                os.unlink(outer.source / first_name)
            guard = outer.target / first_name
            if all(other.target != guard for other in plan.mounts):
                yield guard


async def _stop(process: Process) -> str:
    """End the sandbox, and return what bubblewrap itself wrote to its standard error."""
    assert process.stdin and process.stdout and process.stderr
    await process.stdin.aclose()
    stderr = b""
    with anyio.move_on_after(SECONDS_BEFORE_KILL):
        async for _ in process.stdout:
            pass  # A full pipe would keep the command from ending.
        stderr = b"".join([chunk async for chunk in process.stderr])
        await process.wait()
    if process.returncode is None:
        with suppress(ProcessLookupError):
            process.kill()
    await process.aclose()
    return stderr.decode(errors="replace").strip()


def _how_to_install() -> str:
    with suppress(OSError):
        release = platform.freedesktop_os_release()
        for family in f"{release.get('ID')} {release.get('ID_LIKE')}".split():
            if family in INSTALL_COMMANDS:
                return f"Install it with `sudo {INSTALL_COMMANDS[family]}`."
    return "Install your system's bubblewrap package, so that `bwrap` is on PATH."


def _kernel_setting(name: str) -> str | None:
    with suppress(OSError):
        return Path("/proc/sys", name).read_text().strip()
    return None
