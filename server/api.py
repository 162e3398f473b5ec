"""Locum for Python programs: the runtime, with the user's own agents behind the audit's gate."""

import json
import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

from locum.bridge.access import Access
from locum.bridge.agents.configured import configured_agents
from locum.bridge.agents.registry import AgentRegistry
from locum.bridge.errors import LocumError
from locum.bridge.progress import Progress
from locum.bridge.system.cache import Cache
from locum.bridge.usage import Usage
from locum.server import logs
from locum.server.audit.gate import require_isolation
from locum.server.changes.conversation import Applied
from locum.server.core.caller import Caller, top_level_caller
from locum.server.core.models import AgentState, ModelList
from locum.server.core.requests import TurnResult
from locum.server.core.service import Service
from locum.server.runtime import open_service
from locum.server.settings import Settings, config_path, load_settings, users_environment
from locum.server.store.receipt import Receipt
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
    data: Any
    """The answer as a value, if a schema was given and the turn is done."""
    usage: Usage
    usage_beneath: Usage
    """Summed over the turns that the agent started."""
    receipt: Receipt | None
    draft: bool
    """The turn worked in a draft, so `changed_files` are not changed in the folder."""
    changed_files: list[str]
    refusals: list[str]
    notes: list[str]


class Locum:
    """Hands work to coding agents. Get one from `Locum.open`."""

    def __init__(self, service: Service, caller: Caller) -> None:
        self._open_service: Service | None = service
        self._caller = caller

    @property
    def _service(self) -> Service:
        if not self._open_service:
            raise LocumError("bad_input", "This Locum has been closed.", "Use it only inside its `async with` block.")
        return self._open_service

    @classmethod
    @asynccontextmanager
    async def open(
        cls, *, roots: Sequence[StrPath] | None = None, allow: Access | None = None
    ) -> AsyncIterator["Locum"]:
        """Start Locum with the user's settings, which `roots` and `allow` override.

        When the block is left, every running turn is stopped and stored, and every agent is gone.
        """
        logs.log_to_named_file()
        absolute_roots = None if roots is None else [Path(root).expanduser().absolute() for root in _as_list(roots)]
        settings = load_settings(roots=absolute_roots, allow=allow)
        async with open_service(settings, users_agents(settings), prewarm=True) as service:
            locum = cls(service, top_level_caller(settings))
            try:
                yield locum
            finally:
                locum._open_service = None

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
        draft: bool = False,
        files: Sequence[StrPath] = (),
        schema: str | Mapping[str, Any] | None = None,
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
            "draft": draft,
            "files": [os.fspath(file) for file in _as_list(files)],
            "schema": dict(schema) if isinstance(schema, Mapping) else schema,
            "wait": wait,
        }
        return _to_result(await self._service.ask(self._caller, AskAgent.read(args).to_request(wait_is_limit=True)))

    async def diff(self, conversation: str) -> str:
        """A patch of what a draft holds that is not applied, or else of the last turn that changed the folder."""
        found = await self._service.changes.find(self._caller, conversation)
        return (await self._service.changes.diff(self._caller, found)).decode()

    async def apply(self, conversation: str) -> Applied:
        """Merge a draft into the folder, or put back what an undo took away. This needs `allow="edit"`."""
        self._caller.require_access("edit")
        found = await self._service.changes.find_to_apply(self._caller, conversation)
        return await self._service.changes.apply(self._caller, found)

    async def undo(self, conversation: str) -> Applied:
        """Take back a conversation's last change to the folder. This needs `allow="edit"`."""
        self._caller.require_access("edit")
        found = await self._service.changes.find(self._caller, conversation)
        return await self._service.changes.undo(self._caller, found)

    def list_agents(self) -> list[AgentState]:
        """Which agents can be asked. This starts none."""
        return self._service.models.agent_states(self._caller)

    async def list_models(self, agent: str) -> ModelList:
        configured = self._service.resolve_agent(self._caller, agent)
        return await self._service.models.list_models(self._caller, configured, Progress())


def _as_list(paths: Sequence[StrPath]) -> Sequence[StrPath]:
    """A string is a sequence too, and the first of its characters could be the root folder."""
    return [paths] if isinstance(paths, (str, os.PathLike)) else paths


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
        data=json.loads(text) if outcome.is_json else None,
        usage=outcome.usage,
        usage_beneath=outcome.usage_beneath,
        receipt=outcome.receipt,
        draft=outcome.is_draft,
        changed_files=outcome.changed_files,
        refusals=outcome.refusals,
        notes=outcome.notes,
    )
