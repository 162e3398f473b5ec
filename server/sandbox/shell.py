"""The one way in which an agent's commands are run."""

import logging
import os
import platform
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import anyio

from locum.bridge.errors import LocumError
from locum.bridge.system.cache import Cache, digest, stamp
from locum.server.folder.paths import Folder
from locum.server.sandbox import commands, environment, masks, scratch, self_test, system_files
from locum.server.sandbox.bubblewrap import Bubblewrap
from locum.server.sandbox.commands import CommandResult
from locum.server.sandbox.masks import MaskTree
from locum.server.sandbox.planning import Planner, Policy
from locum.server.sandbox.program import SandboxProgram
from locum.server.sandbox.scratch import Scratch
from locum.server.sandbox.seatbelt import Seatbelt
from locum.server.settings import Settings, config_path

log = logging.getLogger(__name__)

# A machine's policy on namespaces can change with no change to a file, so a pass is not kept for long.
SECONDS_A_PASS_HOLDS = 24 * 3600
SECONDS_BETWEEN_EXPIRIES = 600
MAX_PATHS_DESCRIBED = 5


@dataclass(frozen=True)
class SandboxStatus:
    """The result of the self-test."""

    works: bool
    state: str
    """One line."""
    remedy: str = ""
    """What the user can do, if it does not work."""


class Shell:
    """Runs the commands of one server's conversations."""

    def __init__(self, settings: Settings, env: Mapping[str, str], cache: Cache) -> None:
        self._settings = settings
        self._env = env
        self._cache = cache
        self._program: SandboxProgram = Seatbelt() if sys.platform == "darwin" else Bubblewrap()
        self._proven: set[str] = set()

    def confines(self, folder: Folder) -> bool:
        """A draft always needs the sandbox, without which its commands would reach the original."""
        return self._settings.sandbox.enabled or folder.is_draft

    async def check(self) -> SandboxStatus:
        """Run the self-test now, whatever an earlier one found."""
        status = await self._test(self._find_executable())
        if self._settings.sandbox.enabled:
            return status
        return replace(status, state=f"The sandbox is switched off, except in drafts. {status.state}")

    async def require(self, folder: Folder) -> None:
        """Raise unless commands can be run in `folder` as the settings promise."""
        if self.confines(folder):
            await self._proven_executable(folder)
            key = f"sandbox-expiry-{digest(self._settings.state_dir)}"
            await self._cache.remember(key, self._expire_scratch, SECONDS_BETWEEN_EXPIRIES)

    async def prepare(self, folder: Folder) -> None:
        """Fill the caches that make a later command quicker to plan than the first. This may be cancelled."""
        if self.confines(folder):
            await self._current_policy()
            await anyio.to_thread.run_sync(_look_for_masks, folder)

    def describe(self, folder: Folder) -> str:
        """What a model should know before its first command."""
        if not self.confines(folder):
            return ""
        sandbox = self._settings.sandbox
        temp = "/tmp" if self._program.can_relocate else "$TMPDIR"
        sentences = [
            f"Commands run in a sandbox: only writes to the folder, {temp} and ~/.cache last.",
            ".git is read-only: git diff and log work, but add, commit, stash and restore fail.",
            "Secret files and variables are masked.",
        ]
        if not sandbox.network and self._program.has_own_loopback:
            sentences.append("There is no network, so install nothing; start a server and its client in one command.")
        elif not sandbox.network:
            sentences.append("There is no network, not even localhost.")
        if sandbox.write:
            sentences.append(f"Also writable: {', '.join(map(str, sandbox.write[:MAX_PATHS_DESCRIBED]))}.")
        sentences.append("If this blocks you, say so; do not work around it.")
        return " ".join(sentences)

    async def run(self, command: str, folder: Folder, *, conversation: str, seconds: float) -> CommandResult:
        """Run a bash command. When this returns or is cancelled, all that the command started has ended."""
        if not self.confines(folder):
            env = environment.unconfined(self._env)
            start = commands.start_supervised([*commands.BASH, command], env, folder.path)
            return await commands.finish(start, seconds)

        executable = await self._proven_executable(folder)
        private = Scratch.of(self._settings.state_dir, conversation)
        with private.in_use():
            planner = Planner(await self._current_policy(), folder, private)
            plan = await anyio.to_thread.run_sync(planner.plan)
            outcome = await commands.finish(self._program.start(executable, plan, command), seconds)
        new_repositories = await anyio.to_thread.run_sync(planner.new_repositories)
        return replace(outcome, masked=planner.masked, new_repositories=new_repositories)

    def _find_executable(self, *writable: Path) -> str | None:
        return self._program.find(environment.trusted_path(self._env, [*writable, *self._settings.sandbox.write]))

    async def _proven_executable(self, folder: Folder) -> str:
        executable = self._find_executable(folder.origin)
        conditions = [executable, stamp(executable or ""), platform.release(), os.geteuid(), self._code_digest]
        key = f"sandbox-{digest(conditions)}"

        async def prove() -> bool:
            status = await self._test(executable)
            if not status.works:
                raise LocumError("no_sandbox", status.state, f"{status.remedy} {_way_around(folder)}")
            return True

        if key not in self._proven:
            await self._cache.remember(key, prove, SECONDS_A_PASS_HOLDS)
            self._proven.add(key)
        assert executable
        return executable

    @cached_property
    def _code_digest(self) -> str:
        """A value that changes with the code that builds the sandbox, and with what its self-test expects."""
        stamps = [stamp(path) for path in sorted(Path(__file__).parent.glob("*.py"))]
        return digest(stamps, self._settings.sandbox.network)

    async def _test(self, executable: str | None) -> SandboxStatus:
        name = self._program.name
        if executable is None:
            state = f"The sandbox needs {name}, which is not installed."
        elif fault := await self._find_fault(executable):
            state = f"The sandbox ({name}) failed its self-test. {fault}"
        else:
            return SandboxStatus(works=True, state=f"The sandbox ({name}) passed its self-test.")
        log.warning("%s", state)
        return SandboxStatus(works=False, state=state, remedy=self._program.remedy(executable, state))

    async def _find_fault(self, executable: str) -> str | None:
        try:
            return await self_test.find_fault(self._program, executable, await self._current_policy())
        except OSError as error:
            return f"{error}."

    async def _current_policy(self) -> Policy:
        return await anyio.to_thread.run_sync(lambda: self._policy)

    @cached_property
    def _policy(self) -> Policy:
        settings = self._settings
        return Policy(
            settings=settings.sandbox,
            env=self._env,
            hidden=settings.hidden,
            state_dir=settings.state_dir,
            cache_dir=settings.cache_dir,
            config_file=config_path(),
            private_system_files=system_files.private_system_files(),
            can_relocate=self._program.can_relocate,
        )

    async def _expire_scratch(self) -> bool:
        await anyio.to_thread.run_sync(scratch.expire, self._settings.state_dir)
        return True


def _look_for_masks(folder: Folder) -> None:
    # These rules are a copy, so that no command is ever planned by what they were at this moment.
    rules = {"": folder.with_cached_rules()}
    tree = MaskTree(folder.path, folder.origin, rules, skipped=frozenset(folder.private_names()))
    masks.walk(tree, anyio.from_thread.check_cancelled)


def _way_around(folder: Folder) -> str:
    if folder.is_draft:
        return "Or ask with `edit` access, since a draft's commands always need the sandbox."
    return "Or ask with `edit` access, or let commands do all that the user can, with `[sandbox] enabled = false`."
