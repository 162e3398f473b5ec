"""Listing agents and their models, and trying a model before it is set."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

import anyio

from locum.bridge.acp.messages import OptionValue
from locum.bridge.acp.models import ModelSelector
from locum.bridge.agents.registry import AgentRegistry, ConfiguredAgent
from locum.bridge.progress import Progress
from locum.bridge.system.cache import digest
from locum.server.core.caller import Caller
from locum.server.core.grant import Grant
from locum.server.core.sessions import SessionPool, SessionSpec

# An account's models can change with no file changing.
MAX_LIST_AGE_SECONDS = 3600
# These sessions are opened only to ask about models, so `max_turns` does not count them.
MAX_PROBES_AT_ONCE = 4


@dataclass(frozen=True)
class AgentState:
    """Whether an agent can be asked, as far as is known without starting it."""

    name: str
    ready: bool
    state: str
    """`ready`, or the kind of error that an ask would give."""
    description: str


@dataclass(frozen=True)
class ModelList:
    """An agent's models, its default one, and the efforts of that default."""

    agent: str
    models: list[OptionValue]
    default: str | None
    efforts: list[str]

    def matching(self, text: str) -> list[OptionValue]:
        return [model for model in self.models if text.casefold() in f"{model.id} {model.name}".casefold()]


class ModelProbe:
    """Asks agents about their models, and sends no prompt."""

    def __init__(self, registry: AgentRegistry, sessions: SessionPool) -> None:
        self._registry = registry
        self._sessions = sessions
        self._limit = anyio.Semaphore(MAX_PROBES_AT_ONCE)

    def agent_states(self, caller: Caller) -> list[AgentState]:
        states = []
        for agent in self._registry.agents.values():
            if agent.is_open_to(caller.depth):
                error = self._registry.why_unavailable(agent)
                state = error.kind if error else "ready"
                states.append(
                    AgentState(agent.name, ready=not error, state=state, description=agent.config.description)
                )
        return states

    async def list_models(
        self, caller: Caller, agent: ConfiguredAgent, progress: Progress, *, max_age: float = MAX_LIST_AGE_SECONDS
    ) -> ModelList:
        spec = await self._usual_spec(caller, agent, progress)

        async def ask_the_agent() -> dict[str, Any]:
            async with self._selector(spec, progress) as selector:
                return {
                    "models": [vars(model) for model in selector.models.values.values()],
                    "default": agent.config.model or selector.default_model(),
                    "efforts": list(selector.efforts.values),
                }

        launch = spec.launch
        key = digest("model list", launch.config_key, launch.directory, launch.agent.env, agent.config.model)
        cached = await self._registry.cache.remember(key, ask_the_agent, max_age)
        return ModelList(
            agent=agent.name,
            models=[OptionValue(**model) for model in cached["models"]],
            default=caller.identity.default_models.get(agent.name) or cached["default"],
            efforts=cached["efforts"],
        )

    async def try_model(self, caller: Caller, agent: ConfiguredAgent, model: str, progress: Progress) -> bool:
        """Raises if the agent will not take `model`, and otherwise says whether it confirmed it."""
        spec = await self._usual_spec(caller, agent, progress)
        async with self._selector(spec, progress) as selector:
            await selector.choose_model(model)
            return selector.is_confirmed

    @asynccontextmanager
    async def _selector(self, spec: SessionSpec, progress: Progress) -> AsyncIterator[ModelSelector]:
        async with self._limit, self._sessions.use(spec, progress, claim=None) as pooled:
            yield pooled.session.selector

    async def _usual_spec(self, caller: Caller, agent: ConfiguredAgent, progress: Progress) -> SessionSpec:
        """As for a plain ask, which is likely to follow and can then use the same process."""
        has_folder = caller.roots and caller.roots[0].path.is_dir()
        grant = caller.resolve_folder(None, None) if has_folder else Grant()
        return await self._sessions.spec_for(agent, grant, caller.depth + 1, progress)
