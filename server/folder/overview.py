"""What an agent is told of its folder before its first prompt."""

from collections.abc import Mapping

from locum.bridge.agents.config import ProjectInstructions
from locum.server.folder.paths import Folder


async def overview(folder: Folder, env: Mapping[str, str], instructions: ProjectInstructions) -> list[str]:
    """Paragraphs for the first prompt."""
    return []
