"""One `[agents.NAME]` table of the user's config, and the styles that it selects."""

import os
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, StringConstraints, model_validator

from locum.bridge.errors import LocumError
from locum.bridge.style import loader
from locum.bridge.style.builtin_tools import Selection, select
from locum.bridge.style.schema import Style, ToolGroup
from locum.bridge.style.strict import Strict

NoNul = Annotated[str, StringConstraints(pattern=r"^[^\x00]*$")]
VariableName = Annotated[str, StringConstraints(pattern=r"^[^=\x00]+$")]
ProjectInstructions = Literal["mention", "attach", "off"]
ServerName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,29}$")]
HeaderName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_.-]+$")]
HeaderValue = Annotated[str, StringConstraints(pattern=r"^[ -~]*$", strip_whitespace=True)]


class McpServerConfig(Strict):
    """An MCP server whose tools Locum relays to an agent."""

    command: Annotated[list[NoNul], Field(min_length=1)] | None = None
    """The program to run, with its arguments. It runs in the folder of the config file."""
    env: dict[VariableName, NoNul] = {}
    """Variables for that program, which the agent does not get."""
    url: Annotated[str, StringConstraints(pattern=r"^https?://[!-~]+$")] | None = None
    """The address of a server that speaks streamable HTTP, in place of `command`."""
    headers: dict[HeaderName, HeaderValue] = {}
    """Headers for that address, which the agent does not get."""
    tools: list[str] | None = None
    """The only tools to offer, by the server's own names. By default, those that it marks read-only."""
    timeout: Annotated[float, Field(gt=0, le=10**7)] = 60
    """Seconds that one call may take."""

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either `command` or `url`")
        if self.url and self.env:
            raise ValueError("`env` goes with `command`; a `url` takes `headers`")
        if self.command and self.headers:
            raise ValueError("`headers` go with `url`; a `command` takes `env`")
        if self.url and not urlsplit(self.url).hostname:
            raise ValueError("`url` names no host")
        return self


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
    """Whether sub-agents may ask this agent. By default they may if it is isolated and has only Locum's tools."""
    builtin_tools: Selection | None = None
    """Which of its own tools the agent keeps."""
    mcp_servers: dict[ServerName, McpServerConfig] = {}
    """The MCP servers whose tools the agent gets through Locum, as SERVER_TOOL."""

    @property
    def may_act_elsewhere(self) -> bool:
        """Whether it may change something whatever its access: by the user's hooks, or by a tool in `tools`."""
        return not self.isolate or any(server.tools for server in self.mcp_servers.values())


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
