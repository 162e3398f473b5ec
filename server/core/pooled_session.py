"""One open session, with the token and the rights that its agent has here."""

import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import partial
from pathlib import Path

import anyio

from locum.bridge.acp.mcp_server import McpServer
from locum.bridge.acp.pool import ProcessPool
from locum.bridge.acp.session import ResumeInfo, Session
from locum.bridge.agents.launch import Launch
from locum.bridge.agents.registry import AgentRegistry
from locum.bridge.progress import Progress
from locum.server.core.caller import Caller, Identity
from locum.server.core.grant import Grant
from locum.server.core.turn import Turn
from locum.server.relay.offer import RelayedTool


@dataclass(frozen=True)
class SessionSpec:
    """The session that a conversation needs."""

    launch: Launch
    grant: Grant
    depth: int
    tools: tuple[str, ...]
    project: Path | None
    """The folder whose own config may name a provider."""
    relayed: Mapping[str, RelayedTool] = field(default_factory=dict)
    """Those of `tools` that belong to other MCP servers."""

    def with_relayed(self, relayed: Mapping[str, RelayedTool]) -> "SessionSpec":
        return replace(self, tools=(*self.tools, *relayed), relayed=relayed)

    @property
    def agent_name(self) -> str:
        return self.launch.agent.name

    @property
    def reuse_key(self) -> tuple[object, ...]:
        """Equal for specs that one session could serve. An agent asks for its tools only once."""
        return self.launch.key, self.grant.access, self.tools


class SessionState(Enum):
    """How far a pooled session has come."""

    RESERVED = auto()
    OPEN = auto()
    CLOSED = auto()


class PooledSession:
    """A session, and the identity that its agent has here."""

    def __init__(self, spec: SessionSpec, *, processes: ProcessPool, url: str, resume: ResumeInfo | None) -> None:
        self.spec = spec
        self.token = secrets.token_urlsafe(32)
        self.identity = Identity(call_timeout=spec.launch.agent.style.acp.call_timeout)
        server = McpServer(url=url, token=self.token, tools=spec.tools, connected=self.identity.connected)
        self.session = Session.reserve(processes, spec.launch, server=server, access=spec.grant.access, resume=resume)
        self.state = SessionState.RESERVED
        self.last_turn: int | None = None
        self.one_off_ended: float | None = None
        """When its turn ended, if that was its conversation's first."""
        self._turn: Turn | None = None
        self._opened_or_closed = anyio.Event()
        self._idle_timer = anyio.CancelScope()

    @property
    def caller(self) -> Caller:
        """The rights of the session's agent at this moment."""
        caller = sub_agent_caller(self.spec.grant, self.spec.depth, turn=self._turn, identity=self.identity)
        return replace(caller, relayed=self.spec.relayed)

    @property
    def is_usable(self) -> bool:
        return self.state is SessionState.OPEN and self.session.is_usable

    async def open(self, registry: AgentRegistry, progress: Progress) -> None:
        check_version = partial(registry.require_isolation, self.spec.launch.agent, progress=progress)
        await self.session.open(progress, check_version)
        if self.state is SessionState.RESERVED:
            self.state = SessionState.OPEN
        self._opened_or_closed.set()

    async def wait_while_opening(self) -> None:
        await self._opened_or_closed.wait()

    def assign(self, spec: SessionSpec) -> None:
        """Put an idle or spare session to use, in the folder and at the depth of `spec`."""
        self._idle_timer.cancel()
        self.spec = spec

    def start_idle_timer(self) -> anyio.CancelScope:
        """A scope that is cancelled when the session is next put to use, or closed."""
        self._idle_timer = anyio.CancelScope()
        return self._idle_timer

    @contextmanager
    def serving(self, turn: Turn) -> Iterator[None]:
        """The session's token works only inside this block."""
        self._turn = turn
        try:
            yield
        finally:
            self._turn = None

    def mark_seen(self, turn: Turn) -> None:
        self.last_turn = turn.number

    def close(self) -> None:
        self.state = SessionState.CLOSED
        self.identity.gone.set()
        self._opened_or_closed.set()
        self._idle_timer.cancel()
        self.session.close()


def sub_agent_caller(grant: Grant, depth: int, *, turn: Turn | None, identity: Identity) -> Caller:
    folder = turn.workspace.folder if turn and turn.workspace else grant.folder
    roots = [folder] if folder else []
    return Caller(roots=roots, allow=grant.access, depth=depth, turn=turn, draft=grant.draft, identity=identity)
