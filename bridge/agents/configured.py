"""The agents that the user's config and the built-in styles describe, before any program is looked for."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from locum.bridge.agents.config import AgentConfig
from locum.bridge.agents.launch import without
from locum.bridge.errors import LocumError
from locum.bridge.style import loader
from locum.bridge.style.builtin_tools import select
from locum.bridge.style.schema import Style, ToolGroup
from locum.bridge.system import programs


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

    def environment(self, inherited: Mapping[str, str]) -> dict[str, str]:
        """The user's variables, as this agent's `unset` and `env` change them."""
        return without(inherited, self.config.unset) | self.config.env

    def style_for(self, version: str) -> Style:
        """The most specific style that serves `version`."""
        fitting = [style for style in self.styles if fnmatchcase(version, style.for_versions)]
        return max(fitting or self.styles, key=lambda style: len(style.for_versions))

    def not_installed_error(self) -> LocumError:
        style = self.newest_style
        setting = f"`command` under [agents.{self.name}]"
        if self.config.command:
            advice = f"Correct {setting}."
        elif style.install:
            advice = f"Run `locum install {style.agent_name}`, or set {setting}."
        else:
            advice = f"Install it, or set {setting}."
        folders = ", ".join([*style.places, *programs.USUAL_FOLDERS])
        cause = f"{self.name} is not installed: no program {self.program_name} on PATH or in {folders}."
        return LocumError("not_installed", cause, advice)


def configured_agents(
    tables: Mapping[str, AgentConfig], default_agent: str | None, config_dir: Path
) -> list[ConfiguredAgent]:
    """The built-in agents and those of the user's config."""
    configs = dict.fromkeys(loader.agent_names(), AgentConfig()) | dict(tables)
    if default_agent is not None and default_agent not in configs:
        raise LocumError("bad_input", f"default_agent: no agent {default_agent!r}.", f"Use {', '.join(configs)}.")
    agents = []
    for name, config in configs.items():
        styles = _styles_for(name, config, config_dir)
        _check_granted_tools(name, config, styles)
        agents.append(ConfiguredAgent(name, _with_absolute_command(config, config_dir), styles))
    return agents


def granted_tools(style: Style, config: AgentConfig) -> list[ToolGroup] | None:
    """The built-in tools that the config keeps, or None if it makes no selection."""
    if config.builtin_tools is None:
        return None
    return select(style, config.builtin_tools, isolated=config.isolate)


def _with_absolute_command(config: AgentConfig, config_dir: Path) -> AgentConfig:
    """A program's relative path starts at the config file. A bare name is left for PATH."""
    if not config.command or "/" not in config.command[0]:
        return config
    program, *arguments = config.command
    absolute = config_dir / os.path.expanduser(program)
    return config.model_copy(update={"command": [str(absolute), *arguments]})


def _styles_for(name: str, config: AgentConfig, config_dir: Path) -> list[Style]:
    """The styles that may serve an agent. Which one does is known only once the agent's version is."""
    if built_in := loader.named(config.style or name):
        return built_in
    if config.style and ("/" in config.style or "." in config.style):
        return [loader.load(config_dir / os.path.expanduser(config.style))]
    if config.command and not config.style:
        return [loader.bare(name, config.command[0])]
    raise LocumError(
        "bad_input",
        cause=f"agents.{name}: there is no style {config.style or name!r}.",
        advice=f"Set `style` to a file's path or one of {', '.join(loader.agent_names())}, or set `command`.",
    )


def _check_granted_tools(name: str, config: AgentConfig, styles: list[Style]) -> None:
    """Refuse a selection of built-in tools that fits none of an agent's styles."""
    errors = []
    for style in styles:
        try:
            granted_tools(style, config)
        except LocumError as error:
            errors.append(error)
    if len(errors) == len(styles):
        causes = dict.fromkeys(error.cause for error in errors)
        advice = dict.fromkeys(error.advice for error in errors)
        raise LocumError("bad_input", f"agents.{name}.{' '.join(causes)}", " ".join(advice))
