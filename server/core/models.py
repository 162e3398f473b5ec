"""Listing agents and their models, and trying a model before it is set."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any

import anyio

from locum.bridge.acp.messages import OptionValue
from locum.bridge.acp.session import Session
from locum.bridge.agents import logins, model_catalog
from locum.bridge.agents.configured import ConfiguredAgent
from locum.bridge.agents.launch import Launch
from locum.bridge.agents.registry import AgentRegistry
from locum.bridge.errors import LocumError
from locum.bridge.progress import Progress
from locum.bridge.system.cache import digest
from locum.bridge.system.jsondata import dig
from locum.server.core.caller import Caller
from locum.server.core.grant import Grant
from locum.server.core.logins import KnownLogin, LoginRecord
from locum.server.core.pooled_session import SessionSpec
from locum.server.core.sessions import SessionPool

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
    login: str
    """Who pays. It is empty if the agent is not ready, or if its login has not been checked."""
    description: str


@dataclass(frozen=True)
class ModelList:
    """An agent's models, its default one, and the efforts of that default."""

    agent: str
    models: list[OptionValue]
    default: str | None
    efforts: list[str]
    login: KnownLogin

    def matching(self, text: str) -> list[OptionValue]:
        return [model for model in self.models if text.casefold() in f"{model.id} {model.name}".casefold()]


class ModelProbe:
    """Asks agents about their models, and sends no prompt."""

    def __init__(self, registry: AgentRegistry, sessions: SessionPool) -> None:
        self._registry = registry
        self._sessions = sessions
        self._limit = anyio.Semaphore(MAX_PROBES_AT_ONCE)

    def agent_states(self, caller: Caller) -> list[AgentState]:
        agents = self._registry.agents.values()
        return [self._state_of(agent, caller) for agent in agents if agent.is_open_to(caller.depth)]

    async def list_models(
        self, caller: Caller, agent: ConfiguredAgent, progress: Progress, *, max_age: float = MAX_LIST_AGE_SECONDS
    ) -> ModelList:
        spec = await self._usual_spec(caller, agent, progress)
        launch = spec.launch
        cache = self._registry.cache
        login = self._sessions.login_of(spec)

        async def ask_the_agent() -> dict[str, Any]:
            async with self._session(spec, progress) as session:
                selector = session.selector
                status = await session.login_status()
                account = status.account or ("" if launch.project else logins.account_in_files(launch.agent))
                login.note_status(replace(status, account=account))
                return {
                    "models": [vars(model) for model in selector.models.values.values()],
                    "default": agent.config.model or selector.default_model(),
                    "efforts": list(selector.efforts.values),
                    "is_provisional": model_catalog.is_provisional(launch, cache),
                }

        key = digest("model list", launch.config_key, launch.directory, launch.agent.env, agent.config.model)
        if login.get().has_failed or dig(cache.get(key), "is_provisional"):
            max_age = 0
        cached = await cache.remember(key, ask_the_agent, max_age)
        return ModelList(
            agent=agent.name,
            models=[OptionValue(**model) for model in cached["models"]],
            default=caller.identity.default_models.get(agent.name) or cached["default"],
            efforts=cached["efforts"],
            login=login.get(),
        )

    async def usual_launch(self, caller: Caller, agent: ConfiguredAgent) -> tuple[Launch, LoginRecord]:
        """How a plain ask would start the agent, and the record of its login."""
        spec = await self._usual_spec(caller, agent, Progress())
        return spec.launch, self._sessions.login_of(spec)

    async def try_model(self, caller: Caller, agent: ConfiguredAgent, model: str, progress: Progress) -> bool:
        """Raises if the agent will not take `model`, and otherwise says whether it confirmed it."""
        spec = await self._usual_spec(caller, agent, progress)
        async with self._session(spec, progress) as session:
            await session.selector.choose_model(model)
            return session.selector.is_confirmed

    def _state_of(self, agent: ConfiguredAgent, caller: Caller) -> AgentState:
        try:
            login = self._known_login(agent, caller)
        except LocumError as error:
            return AgentState(agent.name, ready=False, state=error.kind, login="", description=agent.config.description)
        known = "" if login == KnownLogin() else str(login)
        return AgentState(agent.name, ready=True, state="ready", login=known, description=agent.config.description)

    def _known_login(self, agent: ConfiguredAgent, caller: Caller) -> KnownLogin:
        """Raises what an ask is known to meet."""
        if error := self._registry.why_unavailable(agent):
            raise error
        env = {**self._registry.env, **agent.config.env}
        provider = self._sessions.provider_choices.decide(agent.newest_style, env, caller.project)
        login = LoginRecord(self._registry, agent, provider).get()
        if login.has_failed:
            raise LocumError("not_logged_in", f"{agent.name} was not logged in when it was last tried.")
        return login

    @asynccontextmanager
    async def _session(self, spec: SessionSpec, progress: Progress) -> AsyncIterator[Session]:
        async with self._limit, self._sessions.use(spec, progress, claim=None) as pooled:
            yield pooled.session

    async def _usual_spec(self, caller: Caller, agent: ConfiguredAgent, progress: Progress) -> SessionSpec:
        """As for a plain ask, which is likely to follow and can then use the same process."""
        has_folder = caller.roots and caller.roots[0].path.is_dir()
        grant = caller.resolve_folder(None, None) if has_folder else Grant()
        return await self._sessions.spec_for(agent, grant, caller.depth + 1, progress, project=caller.project)
