"""Real agents behind the real server, in a planted temporary home, with the scripted model as their provider."""

import re
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from locum.bridge.agents.config import AgentConfig
from locum.bridge.agents.configured import ConfiguredAgent
from locum.bridge.agents.launch import Agent
from locum.bridge.agents.registry import AgentRegistry, Gate
from locum.bridge.errors import LocumError
from locum.bridge.style import loader
from locum.bridge.style.builtin_tools import Selection
from locum.bridge.style.canaries import Canaries, builtin_canaries
from locum.bridge.style.schema import Style
from locum.bridge.system import files, wrappers
from locum.bridge.system.cache import Cache
from locum.server.audit.mock_model.model import ScriptedModel, scripted_model
from locum.server.audit.planting import Planted, plant
from locum.server.core.caller import Caller, as_roots
from locum.server.core.requests import AskRequest, TurnResult
from locum.server.core.service import Service
from locum.server.runtime import open_service
from locum.server.settings import SandboxSettings, Settings

TURN_SECONDS = 90
# Variables in an agent's config that could lead to the user's own files, account or provider.
PERSONAL_VARIABLE = re.compile(
    "KEY|TOKEN|SECRET|AUTH|PASSWORD|CREDENTIAL|URL|HOST|ENDPOINT|PROXY|HOME|DIR|CONFIG|SETTINGS|PROVIDER|MODEL"
    "|_USE_|AWS|AZURE|GOOGLE|XDG",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class TempHome:
    """A made-up user, their running server, and the model that their agents talk to."""

    service: Service
    caller: Caller
    model: ScriptedModel
    planted: Planted

    async def ask(self, request: AskRequest) -> TurnResult:
        return await self.service.ask(self.caller, request)


def canaries_for(style: Style) -> Canaries:
    """The style's own, or else those of the built-in style that it was copied from."""
    if style.canaries:
        return Canaries.model_validate(style.canaries)
    alike = [each for each in loader.built_in().values() if Path(style.acp.command).name == each.acp.command]
    alike.sort(key=lambda each: each.for_versions != style.for_versions)
    canaries = builtin_canaries(alike[0].name) if alike else None
    if not canaries:
        raise LocumError("not_isolated", f"The style {style.name} has no `canaries`, so it cannot be audited.")
    return canaries


@asynccontextmanager
async def temp_home(
    agents: Sequence[Agent],
    cache: Cache,
    *,
    isolated: bool,
    gate: Gate | None = None,
    canaries: Sequence[Canaries] = (),
) -> AsyncIterator[TempHome]:
    """Without `canaries`, those of the agents' styles are planted."""
    canaries = canaries or [canaries_for(agent.style) for agent in agents]
    with tempfile.TemporaryDirectory(prefix="locum-audit-", ignore_cleanup_errors=True) as temporary:
        async with scripted_model() as model:
            planted = plant(Path(temporary), canaries, model.url)
            env = planted.env | {"PATH": agents[0].env.get("PATH", ""), "TMPDIR": temporary}
            env |= wrappers.manager_variables(agents[0].env)
            for agent in agents:
                wrappers.link_into_home(planted.home, agent.command, home=files.home_of(agent.env), with_data=False)
            configured = [_without_personal_config(agent, isolated=isolated) for agent in agents]
            registry = AgentRegistry(configured, env=env, cache=cache, gate=gate)
            settings = Settings.model_construct(
                state_dir=planted.home / "state",
                turn_timeout=TURN_SECONDS,
                sandbox=SandboxSettings(enabled=False),  # No script of the audit runs a command.
            )
            caller = Caller(as_roots([planted.project], settings), "shell")
            async with open_service(settings, registry) as service:
                yield TempHome(service=service, caller=caller, model=model, planted=planted)


def _without_personal_config(agent: Agent, *, isolated: bool) -> ConfiguredAgent:
    """The same program and selection, with nothing of the user's."""
    kept = [name for group in agent.selection or () for name in group.names]
    config = AgentConfig(
        command=agent.command,
        env={name: value for name, value in agent.added.items() if not PERSONAL_VARIABLE.search(name)},
        isolate=isolated,
        builtin_tools=Selection(only=kept) if kept and isolated else None,
    )
    return ConfiguredAgent(agent.name, config, [agent.style])
