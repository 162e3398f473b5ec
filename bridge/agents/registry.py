"""Which copy of an agent serves an ask: the user's own, or one that Locum has installed."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from locum.bridge.agents import install
from locum.bridge.agents.configured import ConfiguredAgent
from locum.bridge.agents.inspection import ProgramInspector
from locum.bridge.agents.launch import Agent
from locum.bridge.errors import LocumError
from locum.bridge.progress import Progress
from locum.bridge.style import loader
from locum.bridge.style.schema import Style
from locum.bridge.system import programs
from locum.bridge.system.cache import Cache, digest, stamp

MAX_NAME_SHOWN = 60

# A gate refuses an agent that may leak. Its second argument is the version that the agent has reported, if any.
Gate = Callable[[Agent, str | None, Progress], Awaitable[None]]


class ProgramChanged(LocumError):
    """The running process showed that another program or style should serve. Preparing the agent again gives that."""


class AgentRegistry:
    """Finds the configured agents on this machine, and turns one into an `Agent` that can be launched."""

    def __init__(self, agents: list[ConfiguredAgent], env: Mapping[str, str], cache: Cache, gate: Gate | None) -> None:
        self.agents = {agent.name: agent for agent in agents}
        self.env = env
        self.cache = cache
        self._gate = gate
        self._inspector = ProgramInspector(env, cache)
        self._refusals: dict[str, LocumError] = {}
        """By build, why one of the user's copies was set aside for Locum's."""
        self._rechecked: set[tuple[str, str]] = set()
        """The builds whose process has reported another version than they print, with that version."""
        self._failed_installs: dict[str, LocumError] = {}
        """By style, why the chosen copy could not be brought up to date."""

    @cached_property
    def usable(self) -> list[ConfiguredAgent]:
        """The agents that could be asked at the first look. Clients expect the tool list to stay as it is."""
        return [agent for agent in self.agents.values() if not self.why_unavailable(agent)]

    def named(self, name: str) -> ConfiguredAgent:
        if name not in self.agents:
            names = ", ".join(agent.name for agent in self.usable) or "none yet; run `locum doctor`"
            raise LocumError("bad_input", f"There is no agent {name[:MAX_NAME_SHOWN]!r}.", f"Usable agents: {names}.")
        return self.agents[name]

    def program(self, configured: ConfiguredAgent) -> Path | None:
        """The program to start: the config's, or else the one from `locum install`, or else the user's own."""
        if style := self._chosen_style(configured):
            return install.installed_copy(style, self.cache) or install.chosen_copy(style, self.cache)
        return self._users_program(configured)

    def adapted(self, configured: ConfiguredAgent) -> Path | None:
        """The user's own program, for an agent that speaks ACP only through an adapter."""
        style = configured.newest_style
        if configured.config.command or not style.install or not style.install.adapter_for:
            return None
        return programs.find_program(style.install.adapter_for, self.env, style.places)

    def lacks_adapter(self, configured: ConfiguredAgent) -> bool:
        if self.program(configured):
            return False
        return not install.pinned_copy(configured.newest_style, self.cache).exists()

    def why_unavailable(self, configured: ConfiguredAgent) -> LocumError | None:
        """Why an agent cannot be asked, as far as can be told without starting it."""
        if not (self.program(configured) or self.adapted(configured)):
            return configured.not_installed_error()
        style = configured.newest_style
        if configured.config.isolate and not style.acp.isolate:
            return LocumError(
                "not_isolated",
                cause=f"{configured.name} cannot be isolated. {loader.notes_of(style)}".strip(),
                advice=f"To run it as it is, set `isolate = false` under [agents.{configured.name}].",
            )
        return None

    async def prepare(self, configured: ConfiguredAgent, progress: Progress) -> Agent:
        """An agent that may be launched. If the user's copy cannot be isolated, a verified one in the cache serves."""
        agent = await self.resolve(configured, progress)
        if _build_key(agent) not in self._refusals:
            with suppress(ProgramChanged):
                await self.require_isolation(agent, None, progress)
                return agent
        refusal = self._refusals[_build_key(agent)]
        verified_copy = self._verified_copy_for(agent)
        if not verified_copy:
            raise refusal.copy()
        verified = await self._inspector.inspect(configured, verified_copy, progress)
        if not verified.version:
            raise refusal.copy()
        await self.require_isolation(verified, None, progress)
        note = f"{refusal.cause} Locum's verified copy, {verified.version}, was used in its place."
        return replace(verified, note=note)

    async def resolve(self, configured: ConfiguredAgent, progress: Progress) -> Agent:
        """Find the agent's program and version, and choose its style. A missing adapter is installed."""
        if style := self._chosen_style(configured):
            return await self._resolve_chosen(configured, style, progress)
        program = self._users_program(configured) or await self._adapter(configured, progress)
        return await self._inspector.inspect(configured, program, progress)

    async def require_isolation(self, agent: Agent, reported: str | None, progress: Progress) -> None:
        """Raise if an agent that should be isolated may leak. `reported` is the version that it gave over ACP.

        Raises ProgramChanged if `prepare` would now give another agent, which may do better.
        """
        if not self._gate:
            return
        if reported:
            await self._check_for_upgrade(agent, reported, progress)
        if not agent.isolated:
            return
        try:
            await self._gate(agent, reported, progress)
        except LocumError as error:
            refusal = LocumError(error.kind, cause=error.cause, advice=self._advice_for(agent), output=error.output)
            if not self._verified_copy_for(agent):
                raise refusal from error
            self._refusals[_build_key(agent)] = refusal
            raise ProgramChanged(error.kind, error.cause, "Ask again, and Locum's verified copy is used.") from error

    def _users_program(self, configured: ConfiguredAgent) -> Path | None:
        env = {**self.env, **configured.config.env}
        return programs.find_program(configured.program_name, env, configured.newest_style.places)

    def _chosen_style(self, configured: ConfiguredAgent) -> Style | None:
        if configured.config.command:
            return None
        return install.chosen_style(configured.styles, self.cache)

    async def _resolve_chosen(self, configured: ConfiguredAgent, style: Style, progress: Progress) -> Agent:
        """The user chose Locum's copy, so it is kept at the verified version. If that fails, what is there serves."""
        if program := install.installed_copy(style, self.cache):
            agent = await self._inspector.inspect(configured, program, progress, needs_version=True)
            if agent.version or not style.version_args:
                return agent
        if style.name not in self._failed_installs:
            try:
                program = await install.install(style, env=self.env, cache=self.cache, progress=progress)
                install.choose(style, self.cache)
                return await self._inspector.inspect(configured, program, progress)
            except LocumError as error:
                self._failed_installs[style.name] = error
        failure = self._failed_installs[style.name]
        for program in filter(None, [install.chosen_copy(style, self.cache), self._users_program(configured)]):
            agent = await self._inspector.inspect(configured, program, progress, needs_version=True)
            if agent.version:
                return replace(agent, note=f"{failure.cause} Version {agent.version} was used.")
        raise failure.copy()

    async def _adapter(self, configured: ConfiguredAgent, progress: Progress) -> Path:
        style = configured.newest_style
        if not self.adapted(configured):
            raise configured.not_installed_error()
        if installed := install.installed_copy(style, self.cache):
            return installed
        return await install.install(style, env=self.env, cache=self.cache, progress=progress)

    async def _check_for_upgrade(self, agent: Agent, reported: str, progress: Progress) -> None:
        """A process that reports another version than its program printed may have been upgraded behind a wrapper."""
        mismatch = (_build_key(agent), reported)
        if not agent.version or reported in agent.version.split() or mismatch in self._rechecked:
            return
        progress.report("checking its version")
        version = await self._inspector.current_version(self.agents[agent.name], agent)
        if version != agent.version:
            raise ProgramChanged(
                "not_isolated", f"{agent.name} changed from {agent.version} to {version}.", "Ask again."
            )
        self._rechecked.add(mismatch)

    def _verified_copy_for(self, agent: Agent) -> Path | None:
        """Only the same style's copy will do: another line of versions might convert the user's data."""
        copy = install.installed_copy(agent.style, self.cache)
        if self.agents[agent.name].config.command or str(copy) == agent.command[0]:
            return None
        return copy

    def _advice_for(self, agent: Agent) -> str:
        """The one next step for an agent that the gate has refused."""
        style = agent.style
        is_pinned = style.install and str(install.pinned_copy(style, self.cache)) == agent.command[0]
        if not style.install or is_pinned or not loader.is_verified(style, None):
            return f"Run `locum audit {agent.name}` to see what its style must change."
        command = f"`locum install {style.name}`"
        if self.agents[agent.name].config.command:
            return f"Remove `command` under [agents.{agent.name}], then run {command} for the verified version."
        return f"Run {command} for the verified version."


def _build_key(agent: Agent) -> str:
    """Tells one build of an agent's program from another."""
    return digest(agent.name, agent.command, agent.version, stamp(agent.command[0]))
