"""Open sessions, each with its own token: in use, idle, or spare."""

import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

import anyio
from anyio.abc import TaskGroup

from locum.bridge.access import Access
from locum.bridge.acp.pool import Pool
from locum.bridge.acp.session import Bookmark, Link, Session
from locum.bridge.agents.launch import Launch
from locum.bridge.agents.registry import AgentRegistry
from locum.bridge.errors import LocumError
from locum.bridge.progress import Progress
from locum.server.core.caller import Caller
from locum.server.folder.paths import Folder
from locum.server.settings import Settings

# Long enough for a reply to leave before the next session competes for the processor.
SPARE_DELAY_SECONDS = 0.01


@dataclass(frozen=True)
class Order:
    """The session that a conversation needs."""

    launch: Launch
    folder: Folder | None
    access: Access
    depth: int
    tools: tuple[str, ...]

    @property
    def kind(self) -> tuple[object, ...]:
        """Equal for orders that one session could fill. An agent asks for its tools only once."""
        return self.launch.key, self.access, self.tools


@dataclass(eq=False)
class Seat:
    """A session, and the identity that its agent has here."""

    order: Order
    session: Session
    caller: Caller
    last_turn: int = 0
    opened: anyio.Event = field(default_factory=anyio.Event)
    resting: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    """Cancelled to keep the seat from being retired."""

    @property
    def agent(self) -> str:
        return self.order.launch.agent.name


class Seats:
    def __init__(
        self, settings: Settings, roster: AgentRegistry, tasks: TaskGroup, url: str, *, keep_spares: bool
    ) -> None:
        self._settings = settings
        self._roster = roster
        self._tasks = tasks
        self._url = url
        self._keep_spares = keep_spares
        self._pool = Pool(tasks, roster.cache, settings.start_timeout)
        self._by_token: dict[str, Seat] = {}
        self._idle: dict[str, Seat] = {}
        """By conversation, longest idle first."""
        self._spares: dict[str, Seat] = {}
        """By agent."""

    def caller_with(self, token: str) -> Caller | None:
        seat = self._by_token.get(token)
        return seat.caller if seat else None

    @asynccontextmanager
    async def use(
        self,
        order: Order,
        progress: Progress,
        conversation: str | None = None,
        bookmark: Bookmark | None = None,
        last_turn: int = 0,
    ) -> AsyncIterator[Seat]:
        """The conversation's own seat, else the spare, else a new one. With no conversation it is closed afterwards."""
        seat = self._take_idle(conversation, order, last_turn)
        seat = seat or (None if bookmark else await self._take_spare(order, progress))
        seat = seat or self._new(order, bookmark)
        seat.caller.roots, seat.caller.depth = [order.folder] if order.folder else [], order.depth
        try:
            with seat.session.in_use(progress):
                if not seat.opened.is_set():
                    await self._open(seat, progress)
                yield seat
        finally:
            if seat.opened.is_set():
                self._stock(order)
            if conversation and seat.opened.is_set() and seat.session.usable:
                self._rest(conversation, seat)
            else:
                self._close(seat)

    def close_all(self) -> None:
        self._keep_spares = False
        for seat in [*self._idle.values(), *self._spares.values()]:
            self._close(seat)

    def _take_idle(self, conversation: str | None, order: Order, last_turn: int) -> Seat | None:
        seat = self._idle.pop(conversation or "", None)
        if not seat:
            return None
        seat.resting.cancel()
        # Another server may have run a turn that this session has not seen.
        if seat.order.kind == order.kind and seat.last_turn == last_turn and seat.session.usable:
            return seat
        self._close(seat)
        return None

    async def _take_spare(self, order: Order, progress: Progress) -> Seat | None:
        name = order.launch.agent.name
        seat = self._spares.get(name)
        if not seat or seat.order.kind != order.kind:
            return None
        del self._spares[name]
        progress.report("opening a session (session/new)")
        try:
            await seat.opened.wait()
        except BaseException:
            self._close(seat)
            raise
        seat.resting.cancel()
        if not seat.caller.gone.is_set() and seat.session.usable:
            return seat
        self._close(seat)
        return None

    def _new(self, order: Order, bookmark: Bookmark | None = None) -> Seat:
        launch = order.launch
        roots = [order.folder] if order.folder else []
        caller = Caller(roots, order.access, order.depth, call_timeout=launch.agent.style.acp.call_timeout)
        link = Link(self._url, secrets.token_urlsafe(32), order.tools, caller.listed)
        session = Session(self._pool, launch, link, order.access, bookmark)
        seat = self._by_token[link.token] = Seat(order, session, caller)
        return seat

    async def _open(self, seat: Seat, progress: Progress) -> None:
        agent = seat.order.launch.agent
        await seat.session.open(progress, lambda reported: self._roster.require_isolation(agent, reported, progress))
        seat.opened.set()

    def _rest(self, conversation: str, seat: Seat) -> None:
        self._idle[conversation] = seat
        seat.resting = anyio.CancelScope()
        self._tasks.start_soon(self._retire, seat, seat.resting)
        alike = [each for each in self._idle.values() if each.agent == seat.agent]
        if len(alike) > self._settings.max_idle:
            self._close(alike[0])

    def _stock(self, order: Order) -> None:
        """Open a spare. Without isolation that would run the user's hooks, and load files that may yet change."""
        agent = order.launch.agent
        old = self._spares.get(agent.name)
        if not (self._keep_spares and agent.isolated):
            return
        if old and old.order.kind == order.kind and (not old.opened.is_set() or old.session.usable):
            return
        # In a burst of asks, a spare would slow those still opening. The last of them brings us back here.
        opening = (each for each in self._by_token.values() if each is not old and not each.opened.is_set())
        if any(each.agent == agent.name for each in opening):
            return
        with suppress(OSError):
            self._spares[agent.name] = self._new(order)
            self._tasks.start_soon(self._hold_spare, self._spares[agent.name])
            if old:
                self._close(old)

    async def _hold_spare(self, seat: Seat) -> None:
        try:
            with seat.resting:
                await anyio.sleep(SPARE_DELAY_SECONDS)
                await self._open(seat, Progress())
                await self._expire(seat, seat.resting)
        except (LocumError, OSError):  # The next ask will meet the same failure, and report it.
            self._close(seat)

    async def _retire(self, seat: Seat, resting: anyio.CancelScope) -> None:
        with resting:
            await self._expire(seat, resting)

    async def _expire(self, seat: Seat, resting: anyio.CancelScope) -> None:
        await anyio.sleep(self._settings.idle_timeout)
        if not resting.cancel_called:  # A turn can take the seat between the timer and this line.
            self._close(seat)

    def _close(self, seat: Seat) -> None:
        if self._by_token.pop(seat.session.link.token, None):
            self._idle = {key: each for key, each in self._idle.items() if each is not seat}
            self._spares = {key: each for key, each in self._spares.items() if each is not seat}
            seat.caller.gone.set()
            seat.opened.set()
            seat.resting.cancel()
            seat.session.close()
