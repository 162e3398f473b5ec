"""Who is calling, and what they may do: depth, roots, access and chosen models."""

import os
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import anyio

from locum.bridge.access import Access
from locum.server.core.turn import Turn
from locum.server.folder.paths import Folder
from locum.server.settings import Settings, config_path


@dataclass(eq=False)
class Caller:
    """The user's own client at depth 0, or a sub-agent, whose one root is its folder."""

    roots: list[Folder]
    allow: Access
    depth: int = 0
    models: dict[str, str] = field(default_factory=dict)
    """Its default model for each agent, from set_model."""
    turn: Turn | None = None
    """The turn in which a sub-agent is calling."""
    call_timeout: float = float("inf")
    """Seconds after which it gives up on a call."""
    listed: anyio.Event = field(default_factory=anyio.Event)
    gone: anyio.Event = field(default_factory=anyio.Event)
    id: str = field(default_factory=lambda: secrets.token_hex(8))

    @property
    def patience(self) -> float:
        """The longest that a call should take."""
        return self.call_timeout * 0.9

    @property
    def folder(self) -> Folder | None:
        """What its folder tools work on. Only a sub-agent has one."""
        return self.roots[0] if self.depth and self.roots else None

    @property
    def conversation(self) -> str | None:
        return self.turn.conversation.id if self.turn else None


def as_roots(paths: Sequence[Path], settings: Settings) -> list[Folder]:
    private = [settings.state_dir, settings.cache_dir, config_path()]
    return [Folder.root(path, settings.hidden, private) for path in paths]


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


def owner(settings: Settings) -> Caller:
    return Caller(as_roots(default_roots(settings), settings), settings.allow)
