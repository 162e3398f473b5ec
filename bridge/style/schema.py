"""The style schema: how to start one kind of agent, how to isolate it, and its quirks."""

import re
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from locum.bridge.style.answer_quirks import AnswerQuirks
from locum.bridge.style.extension import Extends
from locum.bridge.style.strict import Match, Strict
from locum.bridge.system import cache

ToolKind = Literal["read", "edit", "shell", "web", "other"]

_USUAL_TOOL_NAME = r"(mcp_+)?{server}[-_/.: ]+{tool}"


class Lookup(Strict):
    """One value from the user's own set-up: the first of `env` that is set, else `path` in `files`."""

    env: list[str] = []
    """Variables to try first, in order."""
    files: list[str] = []
    """Files to read if none of the variables is set. They are merged, and a later one wins."""
    path: list[str] = []
    """The keys that lead to the value. A key may hold `*`, be a choice such as `a|b`, or hold another value of the
    same files, as in `{account.name}` or `{account.name:-default}`."""
    formats: list[str] = []
    """Ways to spell an object that is found there, such as `{provider}/{model}`. The first whose keys it has counts."""
    pattern: re.Pattern[str] | None = None
    """Only a value that fits this in full counts. If it has a group, that part is the value."""
    unless_env: dict[str, re.Pattern[str]] = {}
    """Nothing is found if one of these variables fits its pattern in full."""


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, dict) else value


# One lookup, or several to try in order.
Lookups = Annotated[list[Lookup], BeforeValidator(_as_list, json_schema_input_type=Lookup | list[Lookup])]


class LaunchLayer(Strict):
    """What to add to a launch. The layers that apply are merged: lists are joined, and objects are merged by key."""

    args: list[str] = []
    """Arguments to add to the agent's command."""
    args_since: dict[str, list[str]] = {}
    """Arguments that older versions refuse, by the first version that takes them."""
    env: dict[str, Any] = {}
    """Variables to set. A value that is not a string is passed as JSON."""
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
    """Methods to call on a new session, with their parameters. One that the agent lacks is skipped."""
    catalog: dict[str, Any] = {}
    """Fields to set on every model in `{dir}/catalog.json`, a copy of the agent's own catalog."""
    server_name: str = ""
    """What the agent calls this server, if not `locum`."""


class Isolate(LaunchLayer):
    """The launch layer that keeps the user's own set-up away from the agent."""

    always_offers: list[str] = []
    """Built-in tools that have no switch, and reach nothing but this server."""
    in_folder: bool = False
    """With kept tools, the session may run in the shared folder: the agent loads nothing from it."""


class ToolGroup(Strict):
    """Built-in tools that switch together."""

    names: list[str] = Field(min_length=1)
    """The tools' names, as a user writes them in `builtin_tools`."""
    kind: ToolKind
    """What the tools can do, which decides the access that they need."""
    aliases: list[str] = []
    """Other names under which the agent offers them, on some models."""
    on: LaunchLayer | None = None
    """The launch layer that applies when these tools are kept."""
    off: LaunchLayer | None = None
    """The launch layer that applies when these tools are dropped."""
    leaks: str = ""
    """What of the user's own set-up these would show the model. An isolated agent cannot keep them."""

    @property
    def spellings(self) -> list[str]:
        """Every name under which the agent may offer these tools."""
        return self.names + self.aliases


class Tools(Strict):
    """The agent's built-in tools, and how to recognise a call to a tool."""

    select: LaunchLayer | None = None
    """The launch layer that applies when the agent is isolated or the user sets `builtin_tools`."""
    groups: list[ToolGroup] = []
    """The built-in tools that a user may keep."""
    name_at: str = "name"
    """The dotted path to the tool's name in a tool call."""
    ours: list[Match] = [{"name": _USUAL_TOOL_NAME}, {"title": _USUAL_TOOL_NAME, "kind": "(?!execute).*"}]
    """Ways to recognise a call to one of Locum's tools: patterns by dotted path, with `{server}` and `{tool}`."""


class CatalogSource(Strict):
    """How to get the agent's own catalog of models."""

    args: list[str]
    """Arguments that make the agent print its model catalog as JSON."""
    models_at: str
    """The key of the catalog that holds the list of models."""
    fetches_with: Lookup | None = None
    """Where to find a login with which the agent fetches the account's own catalog."""
    fetches_to: str = ""
    """The file in which it saves that, with the launch's variables. Without the file, it printed a built-in one."""


class Fallback(Strict):
    """Hosted models that the agent uses, unasked, when it is not logged in."""

    models: str
    """A wildcard pattern for the names of those models."""
    unless: Lookup
    """Where to find a login for those models. A user who has one means to use them."""
    instead_of: Lookup | None = None
    """Where to find a provider of the user's own that the agent alone would prefer. Then that login is no excuse."""


class Acp(LaunchLayer, AnswerQuirks):
    """How to start the agent, and the ways in which it departs from ACP. This is also the first launch layer."""

    command: str
    """The program that speaks ACP on its standard input and output."""
    isolate: Isolate | None = None
    """The launch layer that isolates the agent. Without it, the agent runs only with `isolate = false`."""
    in_folder: bool = True
    """Without isolation, the session runs in the shared folder, unless a selection needs files where it runs."""
    share: bool = False
    """One isolated process can serve several conversations."""
    start_race: re.Pattern[str] | None = None
    """A pattern for what the agent prints to standard error when it exits because another copy is starting too."""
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
    call_timeout: float = 300
    """Seconds after which the agent gives up on a tool call."""
    capabilities: dict[str, Any] = {}
    """Client capabilities to declare."""
    config_files: list[str] = []
    """The user's config for the agent, weakest first. `{config}` stands for this list."""
    config_references: re.Pattern[str] | None = None
    """How that config takes a value from elsewhere: a pattern with the groups `variable` and `file`."""
    no_proxy: Lookups = []
    """Where the user's config lists the hosts that need no proxy. `{no_proxy}` is that list with this server added."""
    default_model: Lookups | None = None
    """Where the user sets their default model, which may end in `#EFFORT`."""
    recent_models: Lookup | None = None
    """With no default model, the agent alone uses the first of these that it still has."""
    default_effort: str = ""
    """The effort that means none in particular, for an agent whose sessions start with another one."""
    misreports_model: bool = False
    """A new session uses the user's default model, but reports another one."""
    fallback: Fallback | None = None
    """Hosted models that the agent falls back to when it is not logged in."""
    catalog_from: CatalogSource | None = None
    """How to get the model catalog that a layer's `catalog` changes."""


class Login(Strict):
    """How a user logs in to the agent, and where the login is kept."""

    how: str = "Log in to it."
    """A sentence that tells the user how to log in."""
    files: list[str] = []
    """Files whose presence suggests a login."""
    keys: list[str] = []
    """Variables whose API key is billed in place of a subscription."""
    watch: list[str] = []
    """Further files whose change makes a running process stale."""
    refresh_lock: str = ""
    """A path that exists while the agent renews its login. Ending the agent then would lose the login."""
    prompt: re.Pattern[str] | None = None
    """A pattern for what the agent prints, in place of ACP, when it waits for somebody to log in."""
    account: Lookups = []
    """Where to learn whose account is used, for an agent that does not answer `auth/status`."""
    variables: list[re.Pattern[str]] = []
    """Patterns for a `dotted.key=value` of `acp.config_files`, whose first group is a variable that the login needs."""
    managed: list[str | Lookup] = []
    """Files, or values, that show that an organisation manages the agent. A file may hold `{dir}`."""


class ProjectConfig(Strict):
    """Files in which a project can choose the agent's provider. What the user approves is carried over."""

    files: list[str]
    """Their names in a project's folder, weakest first."""
    provider: list[str]
    """Dotted keys, which may hold `*`, that name a provider, an endpoint or a key."""
    beside: list[str] = []
    """Keys that need no approval alone, such as a model, and are carried along with those."""
    commands: list[re.Pattern[str]] = []
    """Patterns for the start of a `dotted.key=value` among those that could run a command. It is never carried."""
    into: Literal["config", "env"] = "config"
    """Whether the values become the source `project:` of `$from`, or variables."""
    needs_isolation: bool = False
    """The agent never takes a provider from these files by itself, so only an isolated one can be given it."""


class RecordDatabase(Strict):
    """SQLite databases in which an agent keeps sessions."""

    path: str
    """A wildcard pattern for the databases' files."""
    columns: list[str]
    """Wildcard patterns for the columns that hold a session's id, each as `table.column`."""


class Records(Strict):
    """Where an agent keeps its own record of a session. Paths may hold `{dir}`, `~` and variables."""

    files: list[str] = []
    """Wildcard patterns for a session's files and folders, with `{session}` or its first 8 characters, `{short}`."""
    databases: list[RecordDatabase] = []
    """Databases with rows that belong to a session."""
    logs: list[str] = []
    """Wildcard patterns for files in `{dir}` that mix the prompts of all sessions, and that no session needs."""


class Install(Strict):
    """How Locum installs its own copy of the agent."""

    packages: list[str]
    """Pinned npm packages."""
    node: int = 20
    """The lowest major version of Node that the agent runs on."""
    adapter_for: str = ""
    """The program that this command adapts to ACP. A user who has it gets the adapter on first use."""


class Memory(Strict):
    """How the agent holds memory for its sessions, which decides how many of them Locum keeps warm."""

    process_per_session: bool = False
    """Each open session is a process of its own, so a conversation that its caller has moved on from is closed."""
    max_sessions: int = Field(default=128, ge=1)
    """Agents keep memory for sessions that are over, so one process takes only this many in its life."""


class Style(Strict):
    """How to start one kind of agent, how to isolate it, and its quirks."""

    schema_: str = Field(default="", alias="$schema")
    """The JSON Schema of this file, for editors. Locum ignores it."""
    extends: Extends | None = None
    """A built-in style to start from, so that this file holds only what differs."""
    name: str = ""
    """The style's name. By default it is the file's name without its suffix."""
    agent: str = ""
    """The agent's name, where several styles serve its versions."""
    for_versions: str = "*"
    """A wildcard pattern for the agent's versions that this style serves. The longest one that matches wins."""
    rank: int = 100
    """Built-in agents are listed, and a default is chosen, in this order."""
    notes: str | list[str] = ""
    """Why the style is as it is. A user sees this if the agent cannot be isolated."""
    acp: Acp
    """How to start and isolate the agent, and its quirks."""
    tools: Tools = Field(default_factory=Tools)
    """The agent's built-in tools."""
    login: Login = Field(default_factory=Login)
    """How a user logs in to the agent."""
    project: list[ProjectConfig] = []
    """Where a project can choose another provider than the user's."""
    records: Records | None = None
    """Where the agent records its sessions. Without this, Locum deletes one by asking the agent, if that is offered."""
    memory: Memory = Field(default_factory=Memory)
    """How the agent holds memory for its sessions."""
    install: Install | None = None
    """How `locum install` fetches the agent."""
    places: list[str] = []
    """Folders that the agent's own installer uses, which are searched after PATH."""
    starts: str = ""
    """A program that the command looks for on PATH. One beside the command is preferred, and its version counts too."""
    version_args: list[list[str]] = [["--version"]]
    """The arguments that make the agent print its version, with one list for each part of the version."""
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
        answer_quirks = {"acp": set(AnswerQuirks.model_fields)}
        return cache.digest(self.model_dump_json(include={"acp", "tools"}, exclude=answer_quirks, exclude_unset=True))
