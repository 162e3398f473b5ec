"""What a folder tool is given to work with."""

from collections.abc import Mapping
from dataclasses import dataclass

from locum.server.changes.workspace import Workspace
from locum.server.folder.observations import Observations
from locum.server.folder.paths import Folder
from locum.server.sandbox.shell import Shell


@dataclass(frozen=True)
class FolderContext:
    """The folder and the limits of one call, and the records of its turn."""

    conversation: str
    workspace: Workspace
    observations: Observations
    shell: Shell
    env: Mapping[str, str]
    """The user's environment, without Locum's secrets."""
    max_seconds: float
    """The longest `timeout` that run_command grants."""

    @property
    def folder(self) -> Folder:
        return self.workspace.folder
