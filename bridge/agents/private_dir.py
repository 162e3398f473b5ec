"""The directory that a session runs in: the shared folder, the launch's private one, or one of its own."""

import secrets
from contextlib import suppress
from pathlib import Path

from locum.bridge.agents.launch import EMPTY_REPOSITORY, Launch, write_all
from locum.bridge.style.template import Expander
from locum.bridge.system import files


class SessionDir:
    def __init__(self, launch: Launch, earlier: Path | None) -> None:
        """`earlier` is where the session ran before, as agents look up a session by its directory."""
        acp = launch.agent.style.acp
        self._launch = launch
        self._files = acp.session_files
        self._own = not launch.in_folder and (acp.dir_per_session or bool(acp.session_files))
        if self._own:
            self.path = launch.directory / "sessions" / (earlier.name if earlier else secrets.token_hex(6))
        else:
            self.path = launch.folder if launch.in_folder and launch.folder else launch.private_cwd

    def set_up(self, url: str, token: str) -> None:
        if self._own:
            values = {"url": url, "token": token, "server": self._launch.server_name}
            write_all(self.path, EMPTY_REPOSITORY | Expander({}, values).expand(self._files))

    def misplaced_files(self) -> list[Path]:
        """What the agent's own tools have left in a private directory, mistaking it for the folder."""
        if self._launch.in_folder or not self._launch.folder:
            return []
        ours = [*EMPTY_REPOSITORY, *self._files, *(name.removeprefix("cwd/") for name in self._launch.layer.files)]
        return sorted(set(self.path.iterdir()) - {self.path / Path(name).parts[0] for name in ours})

    def clear(self, *, used: bool) -> None:
        """Files that hold the token always go. The directory stays if the session may be resumed."""
        if self._own:
            with suppress(OSError):
                for path in [self.path / name for name in self._files] if used else [self.path]:
                    files.remove(path)
