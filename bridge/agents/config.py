"""One `[agents.NAME]` table of the user's config, and the styles that it selects."""

import os
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from locum.bridge.errors import LocumError
from locum.bridge.style import loader
from locum.bridge.style.builtin_tools import Selection, select
from locum.bridge.style.schema import Style, ToolGroup
from locum.bridge.style.strict import Strict

NoNul = Annotated[str, StringConstraints(pattern=r"^[^\x00]*$")]
VariableName = Annotated[str, StringConstraints(pattern=r"^[^=\x00]+$")]
ProjectInstructions = Literal["mention", "attach", "off"]


class AgentConfig(Strict):
    """The user's settings for one agent."""

    style: str | None = None
    """A built-in style's name, or a style file's path. By default the agent's name."""
    command: Annotated[list[NoNul], Field(min_length=1)] | None = None
    """The program to run, with any arguments, in place of the style's command."""
    env: dict[VariableName, NoNul] = {}
    """Variables to add to the agent's environment."""
    unset: list[str] = []
    """Variables to withhold from the agent. `*` is a wildcard."""
    model: str | None = None
    """The model to use when a caller names none."""
    effort: str | None = None
    """The reasoning effort to use when a caller names none."""
    instructions: str = ""
    """Text to put before the first prompt of each conversation."""
    description: Annotated[str, StringConstraints(max_length=200)] = ""
    """What the agent is for, which callers are told."""
    project_instructions: ProjectInstructions | None = None
    """Overrides the setting of this name for this agent."""
    isolate: bool = True
    """Whether to keep the user's own instructions, skills, hooks and MCP servers away from the agent."""
    nested: bool | None = None
    """Whether sub-agents may ask this agent. By default they may if it is isolated and keeps no built-in tool."""
    builtin_tools: Selection | None = None
    """Which of its own tools the agent keeps."""


def with_absolute_command(config: AgentConfig, config_dir: Path) -> AgentConfig:
    """A program's relative path starts at the config file. A bare name is left for PATH."""
    if not config.command or "/" not in config.command[0]:
        return config
    program, *arguments = config.command
    absolute = config_dir / os.path.expanduser(program)
    return config.model_copy(update={"command": [str(absolute), *arguments]})


def styles_for(name: str, config: AgentConfig, config_dir: Path) -> list[Style]:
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


def granted_tools(style: Style, config: AgentConfig) -> list[ToolGroup] | None:
    """The built-in tools that the config keeps, or None if it makes no selection."""
    if config.builtin_tools is None:
        return None
    return select(style, config.builtin_tools, isolated=config.isolate)


def check_granted_tools(name: str, config: AgentConfig, styles: list[Style]) -> None:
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
