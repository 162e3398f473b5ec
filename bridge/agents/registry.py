"""The agents that this user has: their config, where they are, and which style fits their version."""

import logging
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from locum.bridge.agents import install
from locum.bridge.agents.config import (
    AgentConfig,
    check_granted_tools,
    granted_tools,
    styles_for,
    with_absolute_command,
)
from locum.bridge.agents.launch import Agent, without
from locum.bridge.errors import LocumError
from locum.bridge.progress import Progress
from locum.bridge.style import loader
from locum.bridge.style.schema import Style
from locum.bridge.system import programs, wrappers
from locum.bridge.system.cache import Cache, digest, stamp

log = logging.getLogger(__name__)

RECOMMENDED_NODE = 22
MAX_NAME_SHOWN = 60

# A gate refuses an agent that may leak. Its second argument is the version that the agent has reported, if any.
Gate = Callable[[Agent, str | None, Progress], Awaitable[None]]


class ProgramChanged(LocumError):
    """The running process showed that another program or style should serve. Preparing the agent again gives that."""


@dataclass(frozen=True)
class ConfiguredAgent:
    """An agent as the config describes it, before its program and version are known."""

    name: str
    config: AgentConfig
    styles: list[Style]
    """One style for each line of versions, newest first."""

    @property
    def newest_style(self) -> Style:
        return self.styles[0]

    @property
    def program_name(self) -> str:
        """The name or path of the program to look for."""
        if self.config.command:
            return self.config.command[0]
        return self.newest_style.acp.command

    @property
    def nested(self) -> bool:
        """Whether sub-agents may ask this agent."""
        if self.config.nested is not None:
            return self.config.nested
        selection = self.config.builtin_tools
        keeps_no_tool = selection is None or selection.only == [] or selection.disable == ["*"]
        return self.config.isolate and keeps_no_tool and not self.config.mcp_servers

    def is_open_to(self, depth: int) -> bool:
        """Whether a caller at that depth may ask this agent."""
        return depth == 0 or self.nested

    def style_for(self, version: str) -> Style:
        """The most specific style that serves `version`."""
        fitting = [style for style in self.styles if fnmatchcase(version, style.for_versions)]
        return max(fitting or self.styles, key=lambda style: len(style.for_versions))


def configured_agents(
    tables: Mapping[str, AgentConfig], default_agent: str | None, config_dir: Path
) -> list[ConfiguredAgent]:
    """The built-in agents and those of the user's config."""
    configs = dict.fromkeys(loader.agent_names(), AgentConfig()) | dict(tables)
    if default_agent is not None and default_agent not in configs:
        raise LocumError("bad_input", f"default_agent: no agent {default_agent!r}.", f"Use {', '.join(configs)}.")
    agents = []
    for name, config in configs.items():
        styles = styles_for(name, config, config_dir)
        check_granted_tools(name, config, styles)
        agents.append(ConfiguredAgent(name, with_absolute_command(config, config_dir), styles))
    return agents


class AgentRegistry:
    """Finds the configured agents on this machine, and turns one into an `Agent` that can be launched."""

    def __init__(self, agents: list[ConfiguredAgent], env: Mapping[str, str], cache: Cache, gate: Gate | None) -> None:
        self.agents = {agent.name: agent for agent in agents}
        self.env = env
        self.cache = cache
        self._gate = gate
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
            return _not_installed(configured)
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
        if _build(agent) not in self._refusals:
            with suppress(ProgramChanged):
                await self.require_isolation(agent, None, progress)
                return agent
        refusal = self._refusals[_build(agent)]
        verified_copy = self._verified_copy_for(agent)
        if not verified_copy:
            raise refusal.copy()
        verified = await self._inspect(configured, verified_copy, progress)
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
        return await self._inspect(configured, program, progress)

    async def require_isolation(self, agent: Agent, reported: str | None, progress: Progress) -> None:
        """Raise if an agent that should be isolated may leak. `reported` is the version that it gave over ACP.

        Raises ProgramChanged if `prepare` would now give another agent, which may do better.
        """
        if not self._gate:
            return
        if reported:
            await self._notice_upgrade(agent, reported, progress)
        if not agent.isolated:
            return
        try:
            await self._gate(agent, reported, progress)
        except LocumError as error:
            refusal = LocumError(error.kind, cause=error.cause, advice=self._advice_for(agent), output=error.output)
            if not self._verified_copy_for(agent):
                raise refusal from error
            self._refusals[_build(agent)] = refusal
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
            agent = await self._inspect(configured, program, progress, needs_version=True)
            if agent.version or not style.version_args:
                return agent
        if style.name not in self._failed_installs:
            try:
                program = await install.install(style, env=self.env, cache=self.cache, progress=progress)
                install.choose(style, self.cache)
                return await self._inspect(configured, program, progress)
            except LocumError as error:
                self._failed_installs[style.name] = error
        failure = self._failed_installs[style.name]
        for program in filter(None, [install.chosen_copy(style, self.cache), self._users_program(configured)]):
            agent = await self._inspect(configured, program, progress, needs_version=True)
            if agent.version:
                return replace(agent, note=f"{failure.cause} Version {agent.version} was used.")
        raise failure.copy()

    async def _adapter(self, configured: ConfiguredAgent, progress: Progress) -> Path:
        style = configured.newest_style
        if not self.adapted(configured):
            raise _not_installed(configured)
        if installed := install.installed_copy(style, self.cache):
            return installed
        return await install.install(style, env=self.env, cache=self.cache, progress=progress)

    async def _inspect(
        self, configured: ConfiguredAgent, program: Path, progress: Progress, *, needs_version: bool = False
    ) -> Agent:
        """The agent that `program` makes."""
        config = configured.config
        command = _command(configured, program)
        inherited, added = await self._environment(configured, program)
        version = ""
        # Otherwise neither an audit nor a choice of style depends on the version.
        if needs_version or config.isolate or len(configured.styles) > 1:
            progress.report("checking its version")
            version = await self._version(configured, command, inherited=inherited, added=added)
        style = configured.style_for(version)
        log.debug("%s is %s, version %r, with the style %s", configured.name, program, version, style.name)
        return Agent(
            name=configured.name,
            style=style,
            command=command,
            version=version or None,
            inherited=inherited,
            added=added,
            isolated=config.isolate,
            selection=granted_tools(style, config),
        )

    async def _environment(self, configured: ConfiguredAgent, program: Path) -> tuple[dict[str, str], dict[str, str]]:
        """The inherited variables and those of the config, with what it takes for the program to start."""
        config = configured.config
        inherited = without(self.env, config.unset)
        added = dict(config.env)
        node = None
        if wrappers.is_wrapper(program):
            inherited |= wrappers.manager_variables(inherited)
            node = await programs.shimmed_node(inherited | added, self.cache)
        elif wrappers.is_node_script(program):
            node = await self._node_for(configured, program, inherited | added)
            if config.isolate:
                # From an agent's second start on, Node's compile cache takes a fifth off its time to load.
                inherited.setdefault("NODE_COMPILE_CACHE", str(self.cache.directory / "node-compiled"))
        for first in filter(None, [_started_by(configured, program, inherited | added), node]):
            if "PATH" in added:
                added = programs.prepend_path(first.parent, added)
            else:
                inherited = programs.prepend_path(first.parent, inherited)
        return inherited, added

    async def _node_for(self, configured: ConfiguredAgent, program: Path, env: dict[str, str]) -> Path:
        style = configured.newest_style
        wanted = style.install.node if style.install else 0
        node = await programs.find_node(wanted, env=env, cache=self.cache, beside=program.parent)
        if not node:
            raise LocumError(
                "not_installed",
                cause=f"{configured.name} needs Node, and none was found.",
                advice=f"Install Node {wanted or RECOMMENDED_NODE} or later, or add its folder to PATH in `env`.",
            )
        return node

    async def _version(
        self,
        configured: ConfiguredAgent,
        command: list[str],
        *,
        inherited: Mapping[str, str],
        added: Mapping[str, str],
        afresh: bool = False,
    ) -> str:
        style = configured.newest_style
        env = without(inherited, style.acp.unset) | dict(added)
        parts = [
            await programs.version_of([*command, *arguments], env, self.cache, afresh=afresh)
            for arguments in style.version_args
        ]
        if style.install and not style.version_args:
            parts.append(programs.package_version(Path(command[0])))
        if started := style.starts and programs.find_program(style.starts, env):
            parts.append(await programs.version_of([str(started), "--version"], env, self.cache, afresh=afresh))
        return " ".join(parts).strip()

    async def _notice_upgrade(self, agent: Agent, reported: str, progress: Progress) -> None:
        """A process that reports another version than its program printed may have been upgraded behind a wrapper."""
        surprise = (_build(agent), reported)
        if not agent.version or reported in agent.version.split() or surprise in self._rechecked:
            return
        progress.report("checking its version")
        version = await self._version(
            self.agents[agent.name], agent.command, inherited=agent.inherited, added=agent.added, afresh=True
        )
        if version != agent.version:
            raise ProgramChanged(
                "not_isolated", f"{agent.name} changed from {agent.version} to {version}.", "Ask again."
            )
        self._rechecked.add(surprise)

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


def _build(agent: Agent) -> str:
    """Tells one build of an agent's program from another."""
    return digest(agent.name, agent.command, agent.version, stamp(agent.command[0]))


def _started_by(configured: ConfiguredAgent, program: Path, env: Mapping[str, str]) -> Path | None:
    """The program that an adapter starts in its turn, if its style names one."""
    style = configured.newest_style
    if not style.starts:
        return None
    started = programs.find_program(style.starts, programs.prepend_path(program.parent, env), style.places)
    if not started:
        cause = f"{configured.name} is not installed: {program} needs the program {style.starts}, and none was found."
        raise LocumError("not_installed", cause, _not_installed(configured).advice)
    return started


def _command(configured: ConfiguredAgent, program: Path) -> list[str]:
    """The program with the config's arguments. Those may end in the style's own, which the launch adds again."""
    arguments = configured.config.command[1:] if configured.config.command else []
    style_arguments = configured.newest_style.acp.args
    if style_arguments and arguments[-len(style_arguments) :] == style_arguments:
        arguments = arguments[: -len(style_arguments)]
    return [str(program), *arguments]


def _not_installed(configured: ConfiguredAgent) -> LocumError:
    style = configured.newest_style
    setting = f"`command` under [agents.{configured.name}]"
    if configured.config.command:
        advice = f"Correct {setting}."
    elif style.install:
        advice = f"Run `locum install {style.agent_name}`, or set {setting}."
    else:
        advice = f"Install it, or set {setting}."
    folders = ", ".join([*style.places, *programs.USUAL_FOLDERS])
    cause = f"{configured.name} is not installed: no program {configured.program_name} on PATH or in {folders}."
    return LocumError("not_installed", cause, advice)
