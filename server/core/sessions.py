"""The pool of a server's sessions: active, idle, or spare."""

import logging
import os
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import anyio
from anyio.abc import TaskGroup

from locum.bridge.acp.pool import ProcessPool
from locum.bridge.acp.session import ResumeInfo
from locum.bridge.agents.configured import ConfiguredAgent
from locum.bridge.agents.launch import plan
from locum.bridge.agents.provider_choices import ProviderChoices
from locum.bridge.agents.registry import AgentRegistry, ProgramChanged
from locum.bridge.errors import LocumError
from locum.bridge.progress import Progress
from locum.server.core.caller import Caller, Identity
from locum.server.core.grant import Grant
from locum.server.core.logins import LoginRecord
from locum.server.core.pooled_session import PooledSession, SessionSpec, SessionState, sub_agent_caller
from locum.server.settings import Settings, config_path

log = logging.getLogger(__name__)

# Long enough for a reply to leave before the next session competes for the processor.
SPARE_DELAY_SECONDS = 0.01
# A program can turn out to have been upgraded, and then to need the verified copy in its place.
MAX_PROGRAM_CHANGES = 2


@dataclass(frozen=True)
class SubAgentEndpoint:
    """Where sub-agents call this server, and what they are offered there."""

    url: str
    tool_names: Callable[[Caller], tuple[str, ...]]
    needed: anyio.Event = field(default_factory=anyio.Event)
    """Set when the first agent starts."""


@dataclass(frozen=True)
class Claim:
    """A conversation's claim on a session."""

    conversation: str
    resume: ResumeInfo | None
    last_turn: int | None
    """The number of the conversation's last turn, which its session must have seen."""


class SessionPool:
    """Every session of one server. A session never serves two conversations."""

    def __init__(
        self,
        settings: Settings,
        registry: AgentRegistry,
        *,
        tasks: TaskGroup,
        endpoint: SubAgentEndpoint,
        prewarm: bool,
    ) -> None:
        choices = {Path(os.path.realpath(folder)): each for folder, each in settings.project_provider.items()}
        self.provider_choices = ProviderChoices(choices, config_path())
        self._settings = settings
        self._registry = registry
        self._tasks = tasks
        self._endpoint = endpoint
        self._keeps_spares = prewarm
        self._processes = ProcessPool(tasks, registry.cache, settings.start_timeout)
        self._by_token: dict[str, PooledSession] = {}
        self._idle: dict[str, PooledSession] = {}
        """By conversation, longest idle first."""
        self._spares: dict[str, PooledSession] = {}
        """By agent."""

    def caller_with(self, token: str) -> Caller | None:
        pooled = self._by_token.get(token)
        return pooled.caller if pooled else None

    async def spec_for(
        self, agent: ConfiguredAgent, grant: Grant, depth: int, progress: Progress, *, project: Path | None
    ) -> SessionSpec:
        """Find the agent's program, refuse it if it may leak, and plan its launch."""
        prepared = await self._registry.prepare(agent, progress)
        provider = self.provider_choices.decide(prepared.style, prepared.env, project)
        launch = plan(prepared, grant.path, grant.access, self._settings.state_dir, provider)
        tools = self._endpoint.tool_names(sub_agent_caller(grant, depth, turn=None, identity=Identity()))
        return SessionSpec(launch=launch, grant=grant, depth=depth, tools=tools, project=project)

    @asynccontextmanager
    async def use(self, spec: SessionSpec, progress: Progress, claim: Claim | None) -> AsyncIterator[PooledSession]:
        """The conversation's own session, else the spare, else a new one. With no claim it is closed afterwards."""
        async with AsyncExitStack() as stack:
            for _ in range(MAX_PROGRAM_CHANGES):
                try:
                    pooled = await stack.enter_async_context(self._use(spec, progress, claim))
                    break
                except ProgramChanged:
                    agent = self._registry.named(spec.agent_name)
                    again = await self.spec_for(agent, spec.grant, spec.depth, progress, project=spec.project)
                    spec = again.with_relayed(spec.relayed)
            else:
                pooled = await stack.enter_async_context(self._use(spec, progress, claim))
            yield pooled

    @asynccontextmanager
    async def _use(self, spec: SessionSpec, progress: Progress, claim: Claim | None) -> AsyncIterator[PooledSession]:
        began = anyio.current_time()
        resume = claim.resume if claim else None
        pooled = self._take_idle(spec, claim) if claim else None
        if not pooled and not resume:
            pooled = await self._take_spare(spec, progress)
        pooled = pooled or self._reserve(spec, resume)
        try:
            with pooled.session.in_use(progress):
                if pooled.state is SessionState.RESERVED:
                    await pooled.open(self._registry, progress)
                yield pooled
            if claim:
                self.login_of(spec).note("works")
        except LocumError as error:
            if error.kind == "not_logged_in":
                self.login_of(spec).note("refused" if pooled.session.has_history else "missing")
            raise
        finally:
            if pooled.state is SessionState.OPEN:
                self._prewarm(spec)
            if claim and pooled.is_usable:
                self._mark_idle(claim, pooled, began)
            else:
                self._close(pooled)

    def login_of(self, spec: SessionSpec) -> LoginRecord:
        return LoginRecord(self._registry, self._registry.named(spec.agent_name), spec.launch.project)

    def close_all(self) -> None:
        """End every process. Active sessions close as their turns notice."""
        self._keeps_spares = False
        for pooled in [*self._idle.values(), *self._spares.values()]:
            self._close(pooled)
        self._processes.end_all()

    def _take_idle(self, spec: SessionSpec, claim: Claim) -> PooledSession | None:
        pooled = self._idle.pop(claim.conversation, None)
        if not pooled:
            return None
        # Another server may have run a turn that this session has not seen.
        if pooled.spec.reuse_key == spec.reuse_key and pooled.last_turn == claim.last_turn and pooled.is_usable:
            pooled.assign(spec)
            return pooled
        self._close(pooled)
        return None

    async def _take_spare(self, spec: SessionSpec, progress: Progress) -> PooledSession | None:
        pooled = self._spares.get(spec.agent_name)
        if not pooled or pooled.spec.reuse_key != spec.reuse_key:
            return None
        del self._spares[spec.agent_name]
        progress.report("opening a session (session/new)")
        try:
            await pooled.wait_while_opening()
        except BaseException:
            self._close(pooled)
            raise
        if pooled.is_usable:
            pooled.assign(spec)
            return pooled
        self._close(pooled)
        return None

    def _reserve(self, spec: SessionSpec, resume: ResumeInfo | None = None) -> PooledSession:
        pooled = PooledSession(spec, processes=self._processes, url=self._endpoint.url, resume=resume)
        self._by_token[pooled.token] = pooled
        self._endpoint.needed.set()
        return pooled

    def _mark_idle(self, claim: Claim, pooled: PooledSession, began: float) -> None:
        is_first_turn = claim.last_turn is None
        pooled.one_off_ended = anyio.current_time() if is_first_turn else None
        if is_first_turn and pooled.spec.launch.agent.style.memory.process_per_session:
            self._close_one_offs(pooled.spec.agent_name, ended_before=began)
        self._idle[claim.conversation] = pooled
        self._tasks.start_soon(self._close_when_idle, pooled, pooled.start_idle_timer())
        same_agent = self._idle_with(pooled.spec.agent_name)
        if len(same_agent) > self._settings.max_idle:
            self._close(same_agent[0])

    def _close_one_offs(self, agent_name: str, *, ended_before: float) -> None:
        """Their caller has read the answer and begun another conversation. Those asked side by side all stay."""
        for pooled in self._idle_with(agent_name):
            if pooled.one_off_ended is not None and pooled.one_off_ended <= ended_before:
                self._close(pooled)

    def _idle_with(self, agent_name: str) -> list[PooledSession]:
        return [pooled for pooled in self._idle.values() if pooled.spec.agent_name == agent_name]

    def _prewarm(self, spec: SessionSpec) -> None:
        """Open a spare. Without isolation that would run the user's hooks, and load files that may yet change."""
        if not (self._keeps_spares and spec.launch.agent.isolated):
            return
        old = self._spares.get(spec.agent_name)
        if old and old.spec.reuse_key == spec.reuse_key and (old.state is SessionState.RESERVED or old.is_usable):
            return
        # In a burst of asks, a spare would slow those still opening. The last of them comes back here.
        opening = [each for each in self._by_token.values() if each.state is SessionState.RESERVED and each is not old]
        if any(each.spec.agent_name == spec.agent_name for each in opening):
            return
        with suppress(OSError):
            spare = self._reserve(spec)
            self._spares[spec.agent_name] = spare
            self._tasks.start_soon(self._open_spare, spare, spare.start_idle_timer())
            if old:
                self._close(old)

    async def _open_spare(self, spare: PooledSession, idle_timer: anyio.CancelScope) -> None:
        try:
            with idle_timer:
                await anyio.sleep(SPARE_DELAY_SECONDS)
                await spare.open(self._registry, Progress())
                await self._expire(spare, idle_timer)
        except (LocumError, OSError) as error:  # The next ask will meet the same error, and report it.
            log.debug("no spare session for %s: %s", spare.spec.agent_name, error)
            self._close(spare)

    async def _close_when_idle(self, pooled: PooledSession, idle_timer: anyio.CancelScope) -> None:
        with idle_timer:
            await self._expire(pooled, idle_timer)

    async def _expire(self, pooled: PooledSession, idle_timer: anyio.CancelScope) -> None:
        await anyio.sleep(self._settings.idle_timeout)
        if not idle_timer.cancel_called:  # A turn can take the session between the timer and this line.
            self._close(pooled)

    def _close(self, pooled: PooledSession) -> None:
        if pooled.state is SessionState.CLOSED:
            return
        del self._by_token[pooled.token]
        self._idle = {key: each for key, each in self._idle.items() if each is not pooled}
        self._spares = {key: each for key, each in self._spares.items() if each is not pooled}
        pooled.close()
