"""The one way in which an agent's commands are run."""

from collections.abc import Mapping

from locum.bridge.system.cache import Cache
from locum.server.folder.paths import Folder
from locum.server.sandbox import commands
from locum.server.settings import Settings


class Shell:
    """Runs the commands of one server's conversations."""

    def __init__(self, settings: Settings, env: Mapping[str, str], cache: Cache) -> None:
        self._env = env

    async def require(self, folder: Folder) -> None:
        """Raise unless commands can be run in `folder` as the settings promise."""

    def describe(self, folder: Folder) -> str:
        """What a model should know before its first command."""
        return ""

    async def run(self, command: str, folder: Folder, seconds: float, max_seconds: float) -> str:
        return await commands.run(command, self._env, folder.path, seconds, max_seconds)
