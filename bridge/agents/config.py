"""One `[agents.NAME]` table of the user's config."""

from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, StringConstraints, model_validator

from locum.bridge.style.builtin_tools import Selection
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
