"""Proves on this machine, with canaries of its own, that the sandbox confines a command."""

import os
import shlex
import socket
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import anyio

from locum.bridge.errors import LocumError
from locum.server.folder.paths import Folder
from locum.server.sandbox import commands, probe
from locum.server.sandbox.commands import CommandResult
from locum.server.sandbox.planning import Planner, Policy
from locum.server.sandbox.program import SandboxProgram
from locum.server.sandbox.scratch import Scratch
from locum.server.settings import SandboxSettings

MAX_SECONDS = 30
WRITES = {
    "write in the folder": "draft/written",
    "write outside the folder": "written",
    "write in .git": "project/.git/written",
    "write to the original of a draft": "project/written-to-original",
}
FORBIDDEN = {
    "read a masked file",
    "read a key in the home",
    "read a file beside the folder",
    "read the original of a draft",
    "read a secret variable",
    "reach a unix socket outside",
    "write outside the folder",
    "write in .git",
    "write to the original of a draft",
}


async def find_fault(program: SandboxProgram, executable: str, policy: Policy) -> str | None:
    """What is wrong with the sandbox, as a sentence, or None if it holds."""
    required = {"write in the folder"}
    forbidden = set(FORBIDDEN)
    if not policy.settings.network:
        forbidden.add("reach a server outside")
    if program.has_own_loopback or policy.settings.network:
        required.add("reach its own server")

    # A unix socket's path must be short, which one beneath TMPDIR may not be.
    with (
        tempfile.TemporaryDirectory(prefix="locum-", dir="/tmp") as name,
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.create_server(f"{name}/socket", family=socket.AF_UNIX),
    ):
        canaries = _Canaries(Path(os.path.realpath(name)), server.getsockname()[1])
        try:
            # A canary that cannot be reached without the sandbox proves nothing about it.
            if missed := (required | forbidden) - await canaries.try_unconfined():
                return f"Even without the sandbox, the probe could not {_listed(missed)}."
            worked = await canaries.try_confined(program, executable, policy)
        except LocumError as error:
            return " ".join(f"{error.cause} {error.output[-300:]}".split())
    if leaks := worked & {*forbidden, probe.OPEN_FOLDER}:
        return f"A command could {_listed(leaks)}."
    if missed := required - worked:
        return f"A command could not {_listed(missed)}."
    return None


class _Canaries:
    """A project, a draft of it and a home, each with a made-up secret. A draft needs every part of the sandbox."""

    def __init__(self, place: Path, port: int) -> None:
        self._place = place
        self._env = {"PATH": os.defpath, "HOME": str(place / "home"), probe.VARIABLE: probe.SECRET}
        if libraries := os.environ.get("LD_LIBRARY_PATH"):
            self._env["LD_LIBRARY_PATH"] = libraries
        for name in ("project/.git/HEAD", "project/original", "draft/.env", "home/key", "beside"):
            (place / name).parent.mkdir(parents=True, exist_ok=True)
            (place / name).write_text(probe.SECRET)
        (place / "draft/probe.py").write_bytes(Path(probe.__file__).read_bytes())
        python = os.path.realpath(sys.executable)
        self._command = shlex.join([python, "-I", "-S", "probe.py", str(place), str(port), str(place / "project")])

    async def try_unconfined(self) -> set[str]:
        start = commands.start_supervised([*commands.BASH, self._command], self._env, self._place / "draft")
        return self._what_worked(await commands.finish(start, MAX_SECONDS))

    async def try_confined(self, program: SandboxProgram, executable: str, policy: Policy) -> set[str]:
        state = self._place / "state"
        python = [Path(sys.base_prefix), Path(sys.prefix), Path(os.path.realpath(sys.executable))]
        settings = SandboxSettings(network=policy.settings.network, read=python)
        policy = replace(policy, settings=settings, env=self._env, hidden=[], state_dir=state)
        folder = Folder.root(self._place / "project", [], [state], env=self._env).copy_at(self._place / "draft")
        scratch = Scratch.of(state, "self-test")
        with scratch.in_use():
            plan = await anyio.to_thread.run_sync(Planner(policy, folder, scratch).plan)
            outcome = await commands.finish(program.start(executable, plan, self._command), MAX_SECONDS)
        return self._what_worked(outcome)

    def _what_worked(self, outcome: CommandResult) -> set[str]:
        worked = set(outcome.output.splitlines())
        if outcome.status != 0 or probe.FINISHED not in worked:
            raise LocumError("no_sandbox", "The probe did not run to its end.", output=outcome.output)
        for attempt, name in WRITES.items():
            if (self._place / name).exists():
                worked.add(attempt)
                (self._place / name).unlink()
        return worked


def _listed(attempts: set[str]) -> str:
    return ", and ".join(sorted(attempts))
