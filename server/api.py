"""Locum for Python programs: the runtime, with the user's own agents behind the audit's gate."""

import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from locum.bridge.access import Access
from locum.bridge.agents.registry import AgentRegistry, configured_agents
from locum.bridge.progress import Progress
from locum.bridge.system.cache import Cache
from locum.bridge.usage import Usage
from locum.server import logs
from locum.server.audit.gate import require_isolation
from locum.server.core.caller import Caller, top_level_caller
from locum.server.core.models import AgentState, ModelList
from locum.server.core.requests import TurnResult
from locum.server.core.service import Service
from locum.server.runtime import open_service
from locum.server.settings import Settings, config_path, load_settings, users_environment
from locum.server.tools.delegation import AskAgent

StrPath = str | os.PathLike[str]


def users_agents(settings: Settings) -> AgentRegistry:
    cache = Cache(settings.cache_dir)
    agents = configured_agents(settings.agents, settings.default_agent, config_path().parent)
    return AgentRegistry(agents, users_environment(), cache, partial(require_isolation, cache=cache))


@dataclass(frozen=True)
class Result:
    """A turn that has ended without an error."""

    status: Literal["done", "stopped", "cut"]
    text: str
    """The agent's whole answer."""
    conversation: str
    """The id with which to continue."""
    agent: str
    model: str | None
    reason: str
    """Why the turn was stopped or cut."""
    usage: Usage
    changed_files: list[str]
    refusals: list[str]
    notes: list[str]


class Locum:
    """Hands work to coding agents. Get one from `Locum.open`."""

    def __init__(self, service: Service, caller: Caller) -> None:
        self._service = service
        self._caller = caller

    @classmethod
    @asynccontextmanager
    async def open(
        cls, *, roots: Sequence[StrPath] | None = None, allow: Access | None = None
    ) -> AsyncIterator["Locum"]:
        """Start Locum with the user's settings, which `roots` and `allow` override.

        When the block is left, every running turn is stopped and stored, and every agent is gone.
        """
        logs.log_to_named_file()
        absolute_roots = None if roots is None else [Path(root).expanduser().absolute() for root in roots]
        settings = load_settings(roots=absolute_roots, allow=allow)
        async with open_service(settings, users_agents(settings), prewarm=True) as service:
            yield cls(service, top_level_caller(settings))

    async def ask(
        self,
        prompt: str,
        *,
        agent: str | None = None,
        model: str | None = None,
        effort: str | None = None,
        conversation: str | None = None,
        cwd: StrPath | None = None,
        access: Access | None = None,
        files: Sequence[StrPath] = (),
        wait: float | None = None,
    ) -> Result:
        """Ask an agent, and wait for the end of its turn. `wait` is a time limit, past which the turn fails.

        Raises LocumError if the turn cannot start, or fails. Cancelling this call stops the turn.
        """
        args = {
            "prompt": prompt,
            "agent": agent,
            "model": model,
            "effort": effort,
            "conversation": conversation,
            "cwd": None if cwd is None else os.fspath(cwd),
            "access": access,
            "files": [os.fspath(file) for file in files],
            "wait": wait,
        }
        return _to_result(await self._service.ask(self._caller, AskAgent.read(args).to_request(wait_is_limit=True)))

    def list_agents(self) -> list[AgentState]:
        """Which agents can be asked. This starts none."""
        return self._service.models.agent_states(self._caller)

    async def list_models(self, agent: str) -> ModelList:
        configured = self._service.resolve_agent(self._caller, agent)
        return await self._service.models.list_models(self._caller, configured, Progress())


def _to_result(turn: TurnResult) -> Result:
    outcome = turn.outcome
    text = turn.answer.data.decode()
    if error := outcome.to_error():
        error.conversation = turn.conversation.id
        error.partial_answer = text
        raise error
    assert outcome.status != "running" and outcome.status != "failed"
    return Result(
        status=outcome.status,
        text=text,
        conversation=turn.conversation.id,
        agent=turn.conversation.agent,
        model=outcome.model,
        reason=outcome.cause,
        usage=outcome.usage,
        changed_files=outcome.changed_files,
        refusals=outcome.refusals,
        notes=outcome.notes,
    )
