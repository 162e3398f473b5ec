"""The directory that a session runs in: the shared folder, the launch's private one, or one of its own."""

import secrets
from contextlib import suppress
from pathlib import Path

from locum.bridge.agents.launch import Launch
from locum.bridge.agents.private_files import EMPTY_REPOSITORY, write_all
from locum.bridge.style.template import Expander
from locum.bridge.system import files, locks

SESSIONS_FOLDER = "sessions"


class SessionDir:
    """The working directory of one session, and the files that Locum puts there."""

    def __init__(self, launch: Launch, earlier: Path | None) -> None:
        """`earlier` is where the session ran before, as agents look up a session by its directory."""
        acp = launch.agent.style.acp
        self._launch = launch
        self._lock: locks.Lock | None = None
        self._file_names = list(acp.session_files)
        self._is_own = not launch.in_folder and (acp.dir_per_session or bool(acp.session_files))
        if self._is_own:
            name = earlier.name if earlier else secrets.token_hex(6)
            self.path = launch.directory / SESSIONS_FOLDER / name
        elif launch.in_folder and launch.folder:
            self.path = launch.folder
        else:
            self.path = launch.private_cwd

    def set_up(self, url: str, token: str) -> None:
        """Mark the private directory as in use. A directory of the session's own gets the style's session files."""
        self._lock = locks.use_directory(self._launch.directory)
        if not self._is_own:
            return
        expander = Expander({}, {"url": url, "token": token, "server": self._launch.server_name})
        contents = expander.expand(self._launch.agent.style.acp.session_files)
        self._file_names = list(contents)
        write_all(self.path, EMPTY_REPOSITORY | contents)

    def misplaced_files(self) -> list[Path]:
        """What the agent's own tools have left in a private directory, mistaking it for the folder."""
        if self._launch.in_folder or not self._launch.folder:
            return []
        launch_files = [name.removeprefix("cwd/") for name in self._launch.layer.files]
        ours = {Path(name).parts[0] for name in (*EMPTY_REPOSITORY, *self._file_names, *launch_files)}
        return sorted(path for path in self.path.iterdir() if path.name not in ours)

    def clear(self, *, used: bool) -> None:
        """Remove the files that hold the token. The directory stays if the session was used, for a resume."""
        if self._lock is not None:
            self._lock.release()
            self._lock = None
        if not self._is_own:
            return
        with suppress(OSError):
            if used:
                for name in self._file_names:
                    files.remove(self.path / name)
            else:
                files.remove(self.path)
