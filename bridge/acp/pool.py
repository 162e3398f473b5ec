"""Agent processes, shared by the sessions whose launches are alike."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, auto
from pathlib import Path

import anyio
from anyio import to_thread
from anyio.abc import TaskGroup

from locum.bridge.acp.connection import Connection
from locum.bridge.acp.jsonrpc import PendingRequest
from locum.bridge.agents import records
from locum.bridge.agents.launch import Launch
from locum.bridge.system.cache import Cache

log = logging.getLogger(__name__)


class ProcessState(Enum):
    """Whether a process takes new sessions."""

    OPEN = auto()
    DRAINING = auto()
    """It takes no new sessions, and exits with its last one."""
    STUCK = auto()
    """It takes no new sessions, and exits as soon as no turn is running."""


class PooledProcess:
    """A process, and the sessions and turns that are using it."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._state = ProcessState.OPEN
        self._sessions = 0
        self._turns = 0
        self._loaded: dict[str, PendingRequest | None] = {}
        """Every session that the process has had, with the request that closed it."""
        self._unused: list[str] = []
        """The closed sessions that were never prompted."""

    @property
    def is_usable(self) -> bool:
        """Whether its open sessions can run more turns."""
        return self._state is not ProcessState.STUCK and not self.connection.has_ended

    def takes_session(self, resuming: str | None) -> bool:
        if self._state is not ProcessState.OPEN or self.connection.has_ended:
            return False
        if len(self._loaded) >= self.connection.launch.agent.style.memory.max_sessions:
            return False
        if resuming not in self._loaded:
            return True
        # A session still in memory would resume as this process last saw it, with its old token.
        closing = self._loaded[resuming]
        return closing is not None and closing.result is not None

    def has_loaded(self, session_id: str) -> bool:
        return session_id in self._loaded

    def mark_loaded(self, session_id: str) -> None:
        self._loaded[session_id] = None

    def close_session(self, session_id: str, *, used: bool) -> None:
        connection = self.connection
        if not used:
            self._unused.append(session_id)
        connection.stop_listening(session_id)
        if connection.refresh_lock.is_held:
            self.mark_draining()  # Closing the session would end the refresh, so it goes with its process.
        elif connection.initialize_result.can_close and not connection.has_ended:
            self._loaded[session_id] = connection.rpc.request("session/close", {"sessionId": session_id})

    async def delete_unused_sessions(self) -> None:
        """Call this once the process has ended, so that it cannot write their records again."""
        if self._unused:
            with anyio.CancelScope(shield=True):
                await to_thread.run_sync(records.delete_unused, self.connection.launch, self._unused)

    def acquire(self) -> None:
        self._sessions += 1

    def release(self) -> None:
        self._sessions -= 1
        self._exit_if_unused()

    @contextmanager
    def running_turn(self) -> Iterator[None]:
        """Keeps the process alive, even if a neighbour's turn is stuck."""
        self._turns += 1
        try:
            yield
        finally:
            self._turns -= 1
            self._exit_if_unused()

    def mark_draining(self) -> None:
        if self._state is ProcessState.OPEN:
            self._state = ProcessState.DRAINING

    def mark_stuck(self, reason: str) -> None:
        """Take no new sessions, and exit once the other turns finish."""
        log.warning("%s %s", self.connection.label, reason)
        self._state = ProcessState.STUCK
        self._exit_if_unused()

    def _exit_if_unused(self) -> None:
        is_stuck_and_idle = self._state is ProcessState.STUCK and self._turns == 0
        if self._sessions == 0 or is_stuck_and_idle:
            self.connection.end()


class ProcessPool:
    """Every agent process of one server. Each runs as a task of `tasks`."""

    def __init__(self, tasks: TaskGroup, cache: Cache, start_timeout: float) -> None:
        self._tasks = tasks
        self._cache = cache
        self._start_timeout = start_timeout
        self._running: set[PooledProcess] = set()
        self._shared: dict[str, PooledProcess] = {}
        """By the key of their launch."""

    def acquire(self, launch: Launch, cwd: Path, resuming: str | None) -> PooledProcess:
        """A process for one more session. It runs until its last session releases it."""
        process = self._shared.get(launch.key)
        if not (process and process.takes_session(resuming)):
            process = self._start(launch, cwd)
        process.acquire()
        return process

    def end_all(self) -> None:
        for process in self._running:
            process.connection.end()

    def _start(self, launch: Launch, cwd: Path) -> PooledProcess:
        process = PooledProcess(Connection(launch, self._start_timeout))
        self._running.add(process)
        if launch.shared:
            self._shared[launch.key] = process
        self._tasks.start_soon(self._run, process, cwd)
        return process

    async def _run(self, process: PooledProcess, cwd: Path) -> None:
        try:
            await process.connection.run(cwd, self._cache)
        finally:
            await process.delete_unused_sessions()
        self._running.remove(process)
        key = process.connection.launch.key
        if self._shared.get(key) is process:
            del self._shared[key]
