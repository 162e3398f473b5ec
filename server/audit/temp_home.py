"""Real agents behind the real server, in a planted temporary home, with the scripted model as their provider."""

import re
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from locum.bridge.agents.config import AgentConfig
from locum.bridge.agents.launch import Agent
from locum.bridge.agents.registry import AgentRegistry, ConfiguredAgent, Gate
from locum.bridge.errors import LocumError, describe_faults
from locum.bridge.style import loader
from locum.bridge.style.builtin_tools import Selection
from locum.bridge.style.canaries import Canaries, builtin_canaries
from locum.bridge.style.schema import Style
from locum.bridge.system.cache import Cache
from locum.server.api import for_command
from locum.server.audit.mock_model.model import ScriptedModel, scripted_model
from locum.server.audit.planting import Planted, plant
from locum.server.core.caller import Caller, as_roots
from locum.server.core.service import Service
from locum.server.core.turn import Turn
from locum.server.settings import Settings
from locum.server.tools.registry import AskAgent

TURN_SECONDS = 90
# Variables in an agent's config that could lead to the user's own files, account or provider.
PERSONAL = re.compile(
    "KEY|TOKEN|SECRET|AUTH|PASSWORD|CREDENTIAL|URL|HOST|ENDPOINT|PROXY|HOME|DIR|CONFIG|SETTINGS|PROVIDER|MODEL"
    "|_USE_|AWS|AZURE|GOOGLE|XDG",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Stage:
    live: Service
    caller: Caller
    model: ScriptedModel
    planted: Planted

    async def ask(self, given: AskAgent) -> Turn:
        turn = await self.live.ask(self.caller, given)
        await turn.ended.wait()
        return turn


def canaries_for(style: Style) -> Canaries:
    """The style's own, or else those of the built-in style that it was copied from."""
    if style.canaries:
        try:
            return Canaries.model_validate(style.canaries)
        except ValidationError as error:
            raise LocumError(
                "bad_input", f"Bad canaries for the style {style.name}. {describe_faults(error)}."
            ) from error
    alike = [each for each in loader.built_in().values() if Path(style.acp.command).name == each.acp.command]
    alike.sort(key=lambda each: each.for_versions != style.for_versions)
    if not (alike and (canaries := builtin_canaries(alike[0].name))):
        raise LocumError("not_isolated", f"The style {style.name} has no `canaries`, so it cannot be audited.")
    return canaries


@asynccontextmanager
async def staged(
    agents: Sequence[Agent], cache: Cache, *, isolated: bool, gate: Gate | None = None
) -> AsyncIterator[Stage]:
    canaries = [canaries_for(agent.style) for agent in agents]
    with tempfile.TemporaryDirectory(prefix="locum-audit-", ignore_cleanup_errors=True) as temporary:
        async with scripted_model() as model:
            planted = plant(Path(temporary), canaries, model.url)
            env = planted.env | {"PATH": agents[0].env.get("PATH", ""), "TMPDIR": temporary}
            roster = AgentRegistry([_stand_in(agent, isolated) for agent in agents], env, cache, gate)
            settings = Settings.model_construct(state_dir=planted.home / "state", turn_timeout=TURN_SECONDS)
            async with for_command(settings, roster) as live:
                yield Stage(live, Caller(as_roots([planted.project], settings), "shell"), model, planted)


def _stand_in(agent: Agent, isolated: bool) -> ConfiguredAgent:
    """The same program and selection, with nothing of the user's."""
    kept = [name for group in agent.selection or () for name in group.names]
    config = AgentConfig(
        command=agent.command,
        env={name: value for name, value in agent.added.items() if not PERSONAL.search(name)},
        isolate=isolated,
        builtin_tools=Selection(only=kept) if kept and isolated else None,
    )
    return ConfiguredAgent(agent.name, config, [agent.style])
