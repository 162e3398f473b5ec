"""What a folder tool is given to work with."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from locum.server.folder.paths import Folder


@dataclass(frozen=True)
class FolderContext:
    """The folder and the limits of one call."""

    folder: Folder
    env: Mapping[str, str]
    """The user's environment, without Locum's secrets."""
    max_seconds: float
    """The longest `timeout` that run_command grants."""
    on_change: Callable[[Path], None]
    """Called on the event loop with the absolute path of each file written."""
