"""What forgotten sessions leave on disk: their agents' records, and private directories that nothing needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from locum.bridge.agents.configured import ConfiguredAgent
from locum.bridge.agents.records import AgentRecords
from locum.bridge.agents.session_dir import SESSIONS_FOLDER
from locum.bridge.agents.session_record import SessionRecord
from locum.bridge.system import files, locks
from locum.bridge.system.cache import DIGEST_LENGTH


@dataclass(frozen=True)
class Cleanup:
    """Deletes what belongs to forgotten sessions. Its methods block, and may raise OSError."""

    root: Path
    """The folder that holds every private directory."""
    kept: Sequence[SessionRecord]
    """All the sessions that the store still has."""

    def delete_records(self, agent: ConfiguredAgent, env: Mapping[str, str], sessions: list[SessionRecord]) -> None:
        for directory, ids in self._ids_by_directory(agent.name, sessions).items():
            for style in agent.styles:
                if ids and style.records:
                    records = AgentRecords(style.records, env, directory)
                    records.delete(ids)
                    records.wipe_leftovers()

    def remove_directories(self, forgotten: Sequence[SessionRecord]) -> None:
        for session in forgotten:
            private_dir = self._private_dir_of(session)
            if private_dir and session.cwd.parent == private_dir / SESSIONS_FOLDER:
                files.remove(session.cwd)
        # A kept session is matched by the directory's name alone, as `state_dir` may be spelt another way today.
        needed_names = {part for session in self.kept for part in session.cwd.parts}
        agents_in_folder = {session.agent for session in self.kept if not self._private_dir_of(session)}
        for directory in self._private_dirs():
            if directory.name not in needed_names and _agent_of(directory) not in agents_in_folder:
                locks.remove_if_unused(directory)

    def _ids_by_directory(self, agent: str, sessions: list[SessionRecord]) -> dict[Path, set[str]]:
        """For each of an agent's private directories, the sessions that may have run with it."""
        # Some agents number their sessions in each private directory, so one id may stand for several.
        kept_ids = {session.id for session in self.kept if session.agent == agent}
        in_folder = {session.id for session in sessions if not self._private_dir_of(session)} - kept_ids
        directories = [path for path in self._private_dirs() if _agent_of(path) == agent]
        directories.append(self.root / agent)  # This one need not exist: it stands for the user's own home.
        ids_by_directory = {directory: set(in_folder) for directory in directories}
        for session in sessions:
            if directory := self._private_dir_of(session):
                ids_by_directory.setdefault(directory, set()).add(session.id)
        return ids_by_directory

    def _private_dir_of(self, session: SessionRecord) -> Path | None:
        """None for a session that ran in the shared folder, which does not tell its private directory."""
        if self.root not in session.cwd.parents:
            return None
        return self.root / session.cwd.relative_to(self.root).parts[0]

    def _private_dirs(self) -> list[Path]:
        return [path for path in self.root.glob("*-" + "?" * DIGEST_LENGTH) if path.is_dir() and not path.is_symlink()]


def _agent_of(private_dir: Path) -> str:
    return private_dir.name.rpartition("-")[0]
