"""One `[agents.NAME]` table of the user's config."""

from typing import Annotated

from pydantic import Field, StringConstraints

from locum.bridge.style.builtin_tools import Selection
from locum.bridge.style.schema import Strict

NoNul = Annotated[str, StringConstraints(pattern=r"^[^\x00]*$")]


class AgentConfig(Strict):
    style: str | None = None
    """A built-in style's name, or a style file's path. By default the agent's name."""
    command: Annotated[list[NoNul], Field(min_length=1)] | None = None
    """Replaces the style's command."""
    env: dict[Annotated[str, StringConstraints(pattern=r"^[^=\x00]+$")], NoNul] = {}
    """Variables to add."""
    unset: list[str] = []
    """Variables to withhold."""
    model: str | None = None
    effort: str | None = None
    instructions: str = ""
    """Put before the first prompt of each conversation."""
    isolate: bool = True
    nested: bool | None = None
    """Whether sub-agents may ask it. By default, only if it is isolated and keeps no built-in tool."""
    builtin_tools: Selection | None = None
    """Which of its own tools it keeps."""
