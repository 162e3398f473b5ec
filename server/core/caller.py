"""Who is calling, and what they may do: depth, roots and access."""

import os
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import anyio

from locum.bridge.access import Access, covers
from locum.bridge.agents.configured import ConfiguredAgent
from locum.bridge.agents.registry import AgentRegistry
from locum.bridge.errors import LocumError
from locum.server.changes.workspace import DraftRef
from locum.server.core.grant import Grant
from locum.server.core.turn import Turn
from locum.server.folder.paths import Folder, enter
from locum.server.relay.offer import RelayedTool
from locum.server.settings import Settings, config_path, users_environment

# A call returns with this share of the caller's own time limit used, so that the reply arrives in time.
SHARE_OF_CALL_TIMEOUT = 0.9


@dataclass(eq=False)
class Identity:
    """What lasts from call to call for one token, or for the client on stdio."""

    call_timeout: float = float("inf")
    """Seconds after which the caller gives up on a call."""
    default_models: dict[str, str] = field(default_factory=dict)
    """By agent, from set_model."""
    connected: anyio.Event = field(default_factory=anyio.Event)
    gone: anyio.Event = field(default_factory=anyio.Event)
    id: str = field(default_factory=lambda: secrets.token_hex(8))


@dataclass(frozen=True)
class Caller:
    """The rights of one call: the user's own client at depth 0, or a sub-agent, whose one root is its folder."""

    roots: Sequence[Folder]
    allow: Access
    depth: int = 0
    turn: Turn | None = None
    """The turn in which a sub-agent is calling."""
    draft: DraftRef | None = None
    """The draft in which a sub-agent works, and so must all that it starts."""
    identity: Identity = field(default_factory=Identity)
    is_at_terminal: bool = False
    """The caller is the user in person, and no client or program."""
    relayed: Mapping[str, RelayedTool] = field(default_factory=dict)
    """The tools that a sub-agent has from other MCP servers, by name."""

    @property
    def is_sub_agent(self) -> bool:
        return self.depth > 0

    @property
    def max_wait(self) -> float:
        """The longest that a call should take."""
        return self.identity.call_timeout * SHARE_OF_CALL_TIMEOUT

    @property
    def folder(self) -> Folder | None:
        """What its folder tools work on. Only a sub-agent has one."""
        return self.roots[0] if self.is_sub_agent and self.roots else None

    @property
    def project(self) -> Path | None:
        """Where the user has what this caller is working on."""
        if self.roots:
            return self.roots[0].origin
        inherited = self.turn.conversation.project if self.turn else None
        return Path(inherited) if inherited else None

    @property
    def conversation(self) -> str | None:
        return self.turn.conversation.id if self.turn else None

    def require_access(self, access: Access) -> None:
        if not covers(self.allow, access):
            cap = "your own access, which `allow` caps" if self.is_sub_agent else "the `allow` setting (--allow)"
            raise LocumError("not_allowed", f"access={access} is more than {cap}: {self.allow}.", "Ask for less.")

    def no_folder_error(self) -> LocumError:
        """For a top-level caller that has no roots."""
        if self.is_at_terminal:
            cause = "No folder is shared, as this is not a project's folder."
            return LocumError("not_allowed", cause, "Run this in one, or name one with --cwd.")
        cause = "No folder is shared, as the server has no root."
        return LocumError("not_allowed", cause, "To set one, start it with --root, or set `roots`.")

    def resolve_folder(self, cwd: str | None, access: Access | None) -> Grant:
        """What this caller gives a conversation by naming `cwd` and `access`, if it may."""
        if access is None:
            access = "read" if covers(self.allow, "read") else "none"
        self.require_access(access)
        if not cwd and (access == "none" or not self.roots):
            return Grant()
        folder = enter(self.roots, cwd or ".")
        return Grant(named=folder.origin) if access == "none" else Grant(folder, access)

    def askable_agents(self, registry: AgentRegistry) -> list[ConfiguredAgent]:
        return [agent for agent in registry.usable if agent.is_open_to(self.depth)]

    def resolve_agent(self, registry: AgentRegistry, name: str | None, default: str | None) -> ConfiguredAgent:
        """The agent of that name, or else the default one, if this caller can ask it."""
        agent = registry.named(name or self._default_agent(registry, default))
        if not agent.is_open_to(self.depth):
            advice = "The user can set `nested = true` for it."
            raise LocumError("not_allowed", f"Sub-agents may not ask {agent.name}.", advice)
        if error := registry.why_unavailable(agent):
            raise error
        return agent

    def _default_agent(self, registry: AgentRegistry, configured: str | None) -> str:
        askable = [agent.name for agent in self.askable_agents(registry)]
        # The user hears why their default is unavailable. A sub-agent could do nothing about it, so it gets another.
        if configured and (configured in askable or not self.is_sub_agent):
            return configured
        if askable:
            return askable[0]
        installable = [agent.name for agent in registry.agents.values() if agent.newest_style.install]
        advice = f"Run `locum install AGENT` with one of {', '.join(installable)}, or `locum doctor`."
        raise LocumError("not_installed", "No usable agent was found.", advice)


def as_roots(paths: Sequence[Path], settings: Settings) -> list[Folder]:
    private = [settings.state_dir, settings.cache_dir, config_path()]
    env = users_environment()
    return [Folder.root(path, settings.hidden, private, env=env, state_dir=settings.state_dir) for path in paths]


def projects(paths: Sequence[Path]) -> list[Path]:
    """Those of `paths` that could be a project: never the home directory, nor a directory above it."""
    home = Path(os.path.realpath(Path.home()))
    return [path for path in paths if os.path.isdir(path) and not home.is_relative_to(os.path.realpath(path))]


def default_roots(settings: Settings) -> list[Path]:
    """For a client that names no roots of its own."""
    if settings.roots is not None:
        return settings.roots
    try:
        return projects([Path(os.environ.get("CLAUDE_PROJECT_DIR") or os.getcwd())])
    except FileNotFoundError:  # The start directory has been deleted.
        return []


def top_level_caller(settings: Settings) -> Caller:
    return Caller(as_roots(default_roots(settings), settings), settings.allow)
