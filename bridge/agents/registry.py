"""The agents that this user has: their config, where they are, and which style fits their version."""

import os
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from locum.bridge.agents import install
from locum.bridge.agents.config import AgentConfig
from locum.bridge.agents.launch import Agent, without
from locum.bridge.errors import LocumError
from locum.bridge.progress import Progress
from locum.bridge.style import loader
from locum.bridge.style.builtin_tools import select
from locum.bridge.style.schema import Style, ToolGroup
from locum.bridge.system import programs
from locum.bridge.system.cache import Cache

# Refuses an agent that may leak. It is told a version that the agent has reported, if any.
Gate = Callable[[Agent, str | None, Progress], Awaitable[None]]


@dataclass(frozen=True)
class ConfiguredAgent:
    name: str
    config: AgentConfig
    styles: list[Style]
    """One for each line of versions, newest first."""

    @property
    def nested(self) -> bool:
        config = self.config
        if config.nested is not None:
            return config.nested
        selection = config.builtin_tools
        return config.isolate and (selection is None or selection.only == [] or selection.disable == ["*"])

    def is_open_to(self, depth: int) -> bool:
        """Whether a caller at that depth may ask it."""
        return not depth or self.nested


def configured_agents(
    tables: Mapping[str, AgentConfig], default_agent: str | None, config_dir: Path
) -> list[ConfiguredAgent]:
    configs = dict.fromkeys(loader.agent_names(), AgentConfig()) | dict(tables)
    if default_agent not in (None, *configs):
        raise LocumError("bad_input", f"default_agent: no agent {default_agent!r}. Use {', '.join(configs)}.")
    return [_entry(name, config, config_dir) for name, config in configs.items()]


def _kept(style: Style, config: AgentConfig) -> list[ToolGroup] | None:
    return select(style, config.builtin_tools, isolated=config.isolate) if config.builtin_tools else None


def _entry(name: str, config: AgentConfig, config_dir: Path) -> ConfiguredAgent:
    if config.command and "/" in config.command[0]:
        program = config_dir / os.path.expanduser(config.command[0])
        config = config.model_copy(update={"command": [str(program), *config.command[1:]]})
    styles = loader.named(config.style or name)
    if not styles and config.style and ("/" in config.style or "." in config.style):
        styles = [loader.load(config_dir / os.path.expanduser(config.style))]
    elif not styles and config.command and not config.style:
        styles = [loader.bare(name, config.command[0])]
    elif not styles:
        advice = f"Set `style` to a file's path or one of {', '.join(loader.agent_names())}, or set `command`."
        raise LocumError("bad_input", f"agents.{name}: there is no style {config.style or name!r}. {advice}")
    failures = []
    for style in styles:
        try:
            _kept(style, config)
        except LocumError as failure:
            failures.append(str(failure))
    # Which style applies is known only once the agent's version is.
    if len(failures) == len(styles):
        raise LocumError("bad_input", f"agents.{name}.{' '.join(failures)}")
    return ConfiguredAgent(name, config, styles)


class AgentRegistry:
    def __init__(self, entries: list[ConfiguredAgent], env: Mapping[str, str], cache: Cache, gate: Gate | None) -> None:
        self.agents = {entry.name: entry for entry in entries}
        self.env = env
        self.cache = cache
        self._gate = gate

    @cached_property
    def usable(self) -> list[ConfiguredAgent]:
        """As of the first look: clients expect the tool list to stay as it is."""
        return [entry for entry in self.agents.values() if not self.why_unavailable(entry)]

    def named(self, name: str) -> ConfiguredAgent:
        if name not in self.agents:
            names = ", ".join(entry.name for entry in self.usable) or "none yet; run `locum doctor`"
            raise LocumError("bad_input", f"There is no agent {name[:60]!r}. Usable agents: {names}.")
        return self.agents[name]

    def program(self, entry: ConfiguredAgent) -> Path | None:
        style, env = entry.styles[0], {**self.env, **entry.config.env}
        if not entry.config.command and (chosen := install.chosen_copy(style, self.cache)):
            return chosen
        command = entry.config.command[0] if entry.config.command else style.acp.command
        return programs.find_program(command, env, style.places)

    def adapted(self, entry: ConfiguredAgent) -> Path | None:
        """The program that the user has, where what they lack is only its ACP adapter."""
        wanted = entry.styles[0].install
        if entry.config.command or not (wanted and wanted.adapter_for):
            return None
        return programs.find_program(wanted.adapter_for, self.env, entry.styles[0].places)

    def lacks_adapter(self, entry: ConfiguredAgent) -> bool:
        return not (self.program(entry) or install.pinned_copy(entry.styles[0], self.cache).exists())

    def why_unavailable(self, entry: ConfiguredAgent) -> LocumError | None:
        """Why an agent cannot be asked, as far as can be told without starting it."""
        style, name = entry.styles[0], entry.name
        if not (self.program(entry) or self.adapted(entry)):
            command = entry.config.command[0] if entry.config.command else style.acp.command
            how = f"Run `locum install {style.agent_name}`" if style.install else "Install it"
            how = "Correct" if entry.config.command else f"{how}, or set"
            places = ", ".join([*style.places, *programs.USUAL_PLACES])
            cause = f"{name} is not installed: no program {command} on PATH or in {places}."
            return LocumError("not_installed", f"{cause} {how} `command` under [agents.{name}].")
        if entry.config.isolate and not style.acp.isolate:
            advice = f"To run it as it is, set `isolate = false` under [agents.{name}]."
            return LocumError("not_isolated", f"{name} cannot be isolated. {loader.notes_of(style)} {advice}")
        return None

    async def resolve(self, entry: ConfiguredAgent, progress: Progress) -> Agent:
        config = entry.config
        program = self.program(entry) or await self._adapter(entry, progress)
        command = [str(program), *(config.command or [""])[1:]]
        inherited, added = without(self.env, config.unset), dict(config.env)
        if programs.needs_node(program):
            holder = added if "PATH" in added else inherited
            holder["PATH"] = await self._path_with_node(entry, program, inherited | added)
            if config.isolate:  # From its second start on, this takes a fifth off the time to load.
                inherited.setdefault("NODE_COMPILE_CACHE", str(self.cache.directory / "node-compiled"))
        progress.report("checking its version")
        # A command from the config may spell out the style's own arguments, which the launch adds.
        own = entry.styles[0].acp.args
        plain = command[: -len(own)] if own and command[-len(own) :] == own else command
        asked = entry.styles[0].version_args if config.isolate or len(entry.styles) > 1 else []
        env = without(inherited, entry.styles[0].acp.unset) | added
        version = " ".join([await programs.version_of([*plain, *args], env, self.cache) for args in asked]).strip()
        fitting = [style for style in entry.styles if fnmatchcase(version, style.for_versions)] or entry.styles
        style = max(fitting, key=lambda style: len(style.for_versions))
        return Agent(entry.name, style, plain, version or None, inherited, added, config.isolate, _kept(style, config))

    async def require_isolation(self, agent: Agent, reported: str | None, progress: Progress) -> None:
        if self._gate and agent.isolated:
            await self._gate(agent, reported, progress)

    async def _adapter(self, entry: ConfiguredAgent, progress: Progress) -> Path:
        if not self.adapted(entry) and (obstacle := self.why_unavailable(entry)):
            raise obstacle
        return await install.install(entry.styles[0], self.env, self.cache, progress)

    async def _path_with_node(self, entry: ConfiguredAgent, program: Path, env: dict[str, str]) -> str:
        wanted = entry.styles[0].install.node if entry.styles[0].install else 0
        node = await programs.find_node(wanted, env, self.cache, beside=program.parent)
        if not node:
            advice = f"Install Node {wanted or 22} or later, or add its folder to PATH in `env`."
            raise LocumError("not_installed", f"{entry.name} needs Node, and none was found. {advice}")
        return programs.prepend_path(node.parent, env)["PATH"]
