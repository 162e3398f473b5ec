"""One turn's hold on its folder, through which every change passes."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path

from locum.server.folder.paths import Folder


class Workspace:
    """Records what one turn changes. `parent` is the workspace of the turn above."""

    def __init__(
        self,
        folder: Folder,
        *,
        state_dir: Path,
        env: Mapping[str, str],
        conversation: str,
        turn: int,
        parent: "Workspace | None",
    ) -> None:
        self.folder = folder
        self.changed_files: list[str] = []
        self.notes: list[str] = []
        """What the caller should be told, such as what cannot be undone."""
        self._parent = parent

    def note_read(self, path: Path, data: bytes) -> None:
        """The agent was shown a file, whose whole content was then `data`. Any thread may call this."""

    def note_change(self, path: Path) -> None:
        """A child's folder lies within its parent's, so each names the file in its own terms."""
        if path.is_relative_to(self.folder.path) and self.folder.name_of(path) not in self.changed_files:
            self.changed_files.append(self.folder.name_of(path))
        if self._parent:
            self._parent.note_change(path)

    @asynccontextmanager
    async def tracking_command(self) -> AsyncIterator[None]:
        """Around a shell command."""
        yield

    async def close(self) -> None:
        """The turn has ended, and none of its calls is running."""
