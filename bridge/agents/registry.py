"""The agents that this user has: their config, where they are, and which style fits their version."""

import logging
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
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
from locum.bridge.system import programs
from locum.bridge.system.cache import Cache

log = logging.getLogger(__name__)

RECOMMENDED_NODE = 22
MAX_NAME_SHOWN = 60

# A gate refuses an agent that may leak. Its second argument is the version that the agent has reported, if any.
Gate = Callable[[Agent, str | None, Progress], Awaitable[None]]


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
        return self.config.isolate and keeps_no_tool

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
        style = configured.newest_style
        if not configured.config.command and (chosen := install.chosen_copy(style, self.cache)):
            return chosen
        return programs.find_program(configured.program_name, {**self.env, **configured.config.env}, style.places)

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

    async def resolve(self, configured: ConfiguredAgent, progress: Progress) -> Agent:
        """Find the agent's program and version, and choose its style. A missing adapter is installed."""
        config = configured.config
        program = self.program(configured) or await self._install_adapter(configured, progress)
        command = _command(configured, program)
        inherited = without(self.env, config.unset)
        added = dict(config.env)
        if programs.needs_node(program):
            path = await self._path_with_node(configured, program, inherited | added)
            if "PATH" in added:
                added["PATH"] = path
            else:
                inherited["PATH"] = path
            if config.isolate:
                # From an agent's second start on, Node's compile cache takes a fifth off its time to load.
                inherited.setdefault("NODE_COMPILE_CACHE", str(self.cache.directory / "node-compiled"))

        progress.report("checking its version")
        probe_env = without(inherited, configured.newest_style.acp.unset) | added
        version = await self._version(configured, command, probe_env)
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

    async def require_isolation(self, agent: Agent, reported: str | None, progress: Progress) -> None:
        """Raise if an agent that should be isolated may leak. `reported` is the version that it gave over ACP."""
        if self._gate and agent.isolated:
            await self._gate(agent, reported, progress)

    async def _version(self, configured: ConfiguredAgent, command: list[str], env: Mapping[str, str]) -> str:
        if not configured.config.isolate and len(configured.styles) == 1:
            return ""  # Neither an audit nor a choice of style depends on the version.
        parts = [
            await programs.version_of([*command, *arguments], env, self.cache)
            for arguments in configured.newest_style.version_args
        ]
        return " ".join(parts).strip()

    async def _install_adapter(self, configured: ConfiguredAgent, progress: Progress) -> Path:
        if not self.adapted(configured):
            raise _not_installed(configured)
        return await install.install(configured.newest_style, env=self.env, cache=self.cache, progress=progress)

    async def _path_with_node(self, configured: ConfiguredAgent, program: Path, env: dict[str, str]) -> str:
        """A PATH that starts with a Node that the agent can run on."""
        style = configured.newest_style
        wanted = style.install.node if style.install else 0
        node = await programs.find_node(wanted, env=env, cache=self.cache, beside=program.parent)
        if not node:
            raise LocumError(
                "not_installed",
                cause=f"{configured.name} needs Node, and none was found.",
                advice=f"Install Node {wanted or RECOMMENDED_NODE} or later, or add its folder to PATH in `env`.",
            )
        return programs.prepend_path(node.parent, env)["PATH"]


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
