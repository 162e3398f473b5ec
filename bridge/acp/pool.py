"""Agent processes, shared by the sessions whose launches are alike."""

from dataclasses import dataclass, field
from pathlib import Path

from anyio.abc import TaskGroup

from locum.bridge.acp.connection import Connection
from locum.bridge.acp.jsonrpc import Pending
from locum.bridge.agents.launch import Launch
from locum.bridge.system.cache import Cache

# Agents keep memory for sessions that are over, so a process takes only so many.
MAX_SESSIONS_EVER = 128


@dataclass(eq=False)
class Tenancy:
    """A process, and who is using it."""

    connection: Connection
    holders: int = 0
    turns: int = 0
    loaded: dict[str, Pending | None] = field(default_factory=dict)
    """Every session that it has had, with the request that closed it."""
    worn: bool = False
    """It takes no more sessions."""
    stuck: bool = False
    """A turn ignored its cancel, so the process must go as soon as no neighbour's turn is running."""

    def release(self) -> None:
        self.holders -= 1
        self.review()

    def review(self) -> None:
        if not self.holders or (self.stuck and not self.turns):
            self.connection.end()

    def takes(self, resuming: str | None) -> bool:
        if self.worn or self.stuck or self.connection.ended or len(self.loaded) >= MAX_SESSIONS_EVER:
            return False
        if resuming not in self.loaded:
            return True
        # A session still in memory would resume as this process last saw it, with its old token.
        closing = self.loaded[resuming]
        return closing is not None and closing.answered.is_set() and not isinstance(closing.outcome, Exception)


class Pool:
    def __init__(self, tasks: TaskGroup, cache: Cache, start_timeout: float) -> None:
        self._tasks = tasks
        self._cache = cache
        self._start_timeout = start_timeout
        self._open: dict[str, Tenancy] = {}

    def hold(self, launch: Launch, cwd: Path, resuming: str | None) -> Tenancy:
        """A process for one more session. It runs until its last holder releases it."""
        tenancy = self._open.get(launch.key)
        if not (tenancy and tenancy.takes(resuming)):
            tenancy = Tenancy(Connection(launch, self._start_timeout))
            if launch.shared:
                self._open[launch.key] = tenancy
            self._tasks.start_soon(self._run, tenancy, cwd)
        tenancy.holders += 1
        return tenancy

    async def _run(self, tenancy: Tenancy, cwd: Path) -> None:
        await tenancy.connection.run(cwd, self._cache)
        key = tenancy.connection.launch.key
        if self._open.get(key) is tenancy:
            del self._open[key]
