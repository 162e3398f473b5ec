"""The style schema: how to start one kind of agent, how to isolate it, and its quirks."""

import re
from functools import cached_property
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from locum.bridge.system import cache

# Dotted paths into a message, each with a regular expression that its value must match in full.
# A value that is absent counts as empty.
Match = dict[str, str]
ToolKind = Literal["read", "edit", "shell", "web", "other"]

_USUAL_NAME = r"(mcp_+)?{server}[-_/.: ]+{tool}"


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Lookup(Strict):
    """One value from the user's own set-up: the first of `env` that is set, else `path` in `files`."""

    env: list[str] = []
    files: list[str] = []
    """Later files win."""
    path: list[str] = []
    """Keys to follow. A key may quote the same document, as in `{account.name}`."""


class LaunchLayer(Strict):
    """What to add to a launch. Recipes are laid over one another: lists join, objects merge."""

    args: list[str] = []
    env: dict[str, Any] = {}
    """An object is passed as JSON."""
    env_from: dict[str, Lookup] = {}
    """Variables to fill from the user's files, such as a login that must not be written anywhere."""
    unset: list[str] = []
    """Inherited variables to withhold; `*` is a wildcard."""
    meta: dict[str, Any] = {}
    """The `_meta` of the request that opens or resumes a session."""
    files: dict[str, Any] = {}
    """Files for the private directory `{dir}`. The agent runs in its sub-folder `cwd`."""
    links: dict[str, str] = {}
    """Links from the private directory to the user's login files."""
    options: dict[str, str] = {}
    """Config options to set before the first prompt."""
    requests: dict[str, dict[str, Any]] = {}
    """Methods to call on a new session, with their parameters."""
    catalog: dict[str, Any] = {}
    """Fields to set on every model in `{dir}/catalog.json`, a copy of the agent's own catalog."""
    server_name: str = ""
    """What the agent calls this server, if not `locum`."""


class Isolate(LaunchLayer):
    always_offers: list[str] = []
    """Built-in tools that have no switch, and reach nothing but this server."""
    in_folder: bool = False
    """With kept tools, the session may run in the shared folder: the agent loads nothing from it."""


class ToolGroup(Strict):
    """Built-in tools that switch together."""

    names: list[str] = Field(min_length=1)
    kind: ToolKind
    aliases: list[str] = []
    """Other names under which the agent offers them, on some models."""
    on: LaunchLayer | None = None
    off: LaunchLayer | None = None
    leaks: str = ""
    """What of the user's own set-up these would show the model. An isolated agent cannot keep them."""

    @property
    def spellings(self) -> list[str]:
        return self.names + self.aliases


class Tools(Strict):
    select: LaunchLayer | None = None
    """Applied under isolation or a selection, with the names in `{kept}` and `{dropped}`."""
    groups: list[ToolGroup] = []
    name_at: str = "name"
    """Where a tool call has its tool's name."""
    ours: list[Match] = [{"name": _USUAL_NAME}, {"title": _USUAL_NAME, "kind": "(?!execute).*"}]
    """How to know a call to one of Locum's tools."""


class Catalog(Strict):
    args: list[str]
    """Arguments that make the agent print its model catalog as JSON."""
    models_at: str


class Fallback(Strict):
    models: str
    """A pattern for the hosted models that the agent falls back to when it is not logged in."""
    unless: Lookup
    """A login for those models."""


class Acp(LaunchLayer):
    command: str
    isolate: Isolate | None = None
    in_folder: bool = True
    """Without isolation, the session runs in the shared folder, unless a selection needs files where it runs."""
    share: bool = False
    """One isolated process can serve several conversations."""
    open_in_turn: bool = False
    """Sessions must be opened one at a time."""
    dir_per_session: bool = False
    """MCP servers belong to the directory, so each session needs its own."""
    session_files: dict[str, Any] = {}
    """Files that declare this server, with `{url}` and `{token}`, in a directory of the session's own."""
    hint: str = ""
    """A sentence for the first prompt."""
    settle: float | None = None
    """The agent races its MCP connection: wait for its tools/list, then this many seconds."""
    quiet: float = 0
    """Text can follow the end of a turn: wait for this many seconds of silence."""
    call_timeout: float = 300
    """Seconds after which the agent gives up on a tool call."""
    capabilities: dict[str, Any] = {}
    """Client capabilities to declare."""
    noise: list[re.Pattern[str]] = []
    """Chunks that start so are the agent's notices, not its answer."""
    noise_in_tool: re.Pattern[str] | None = None
    """Likewise, but only while a tool is running, when the model cannot be speaking."""
    error_text: re.Pattern[str] | None = None
    """A last chunk that starts so, in a turn that used no tokens, is a failure."""
    error_after_tool: re.Pattern[str] | None = None
    """Of those, the ones that are a failure in a turn that called a tool, and so has used tokens anyway."""
    error_update: Match = {}
    """An update that marks the turn as failed."""
    reset_update: Match = {}
    """A chunk that starts the answer again."""
    cumulative_usage: bool = False
    default_model: Lookup | None = None
    """Where the user sets their default model."""
    misreports_model: bool = False
    """A new session names a model other than that default, which is the one that it uses."""
    fallback: Fallback | None = None
    catalog_from: Catalog | None = None


class Login(Strict):
    how: str = "Log in to it."
    files: list[str] = []
    """Files whose presence suggests a login."""
    keys: list[str] = []
    """Variables whose API key is billed in place of a subscription."""
    watch: list[str] = []
    """Further files whose change makes a running process stale."""


class Install(Strict):
    packages: list[str]
    """Pinned npm packages."""
    node: int = 20
    adapter_for: str = ""
    """The program that this command adapts to ACP. A user who has it gets the adapter on first use."""


class Style(Strict):
    schema_: str = Field(default="", alias="$schema")
    name: str = ""
    """By default the file's name."""
    agent: str = ""
    """The agent's name, where several styles serve its versions."""
    for_versions: str = "*"
    rank: int = 100
    """Built-in agents are listed, and a default is chosen, in this order."""
    notes: str | list[str] = ""
    acp: Acp
    tools: Tools = Field(default_factory=Tools)
    login: Login = Field(default_factory=Login)
    install: Install | None = None
    places: list[str] = []
    """Folders that its own installer uses, searched after PATH."""
    version_args: list[list[str]] = [["--version"]]
    """One command line for each part of the version."""
    verified: list[str] = []
    """The versions that passed the audit."""
    seal: str = ""
    """The digest of a built-in style as it was verified."""
    canaries: dict[str, Any] | None = None
    """What the audit plants; by default the file NAME.canaries.json beside the style."""

    @property
    def agent_name(self) -> str:
        return self.agent or self.name

    @cached_property
    def digest(self) -> str:
        """Changes with all that decides what the agent is shown."""
        return cache.digest(self.model_dump_json(include={"acp", "tools"}, exclude_unset=True))
