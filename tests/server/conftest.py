"""A folder to work in, and the tools as a sub-agent calls them."""

import os
import subprocess

import pytest

from locum.bridge.errors import LocumError
from locum.bridge.system.cache import Cache
from locum.server.changes.workspace import Workspace
from locum.server.folder.observations import Observations
from locum.server.folder.paths import Folder, enter
from locum.server.sandbox.shell import Shell
from locum.server.settings import Settings
from locum.server.tools.context import FolderContext
from locum.server.tools.registry import TOOLS


class Project:
    def __init__(self, place):
        self.path = place / "project"
        self.path.mkdir()
        self.env = {"PATH": os.environ["PATH"], "HOME": str(place)}
        self.hidden = []
        self.cwd = "."
        self.max_seconds = 60
        self.state = place / "locum-state"
        self.settings = {}
        self.conversation = "c0123456789"
        self.turn = 1
        self.observations = Observations()
        self._workspace = None
        self._made_for = None

    @property
    def folder(self):
        private = [self.path / "state", self.state]
        return enter([Folder.root(self.path, self.hidden, private, env=self.env, state_dir=self.state)], self.cwd)

    @property
    def workspace(self):
        """That of the current turn. Changing `hidden`, `cwd`, `conversation` or `turn` gives a new one."""
        wanted = (list(self.hidden), self.cwd, self.conversation, self.turn)
        if wanted != self._made_for:
            self._made_for = wanted
            self._workspace = Workspace(
                self.folder,
                state_dir=self.state,
                env=self.env,
                conversation=self.conversation,
                turn=self.turn,
                parent=None,
            )
        return self._workspace

    @property
    def changed(self):
        return [self.workspace.folder.path / name for name in self.workspace.changed_files]

    def put(self, files):
        for name, content in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_bytes(content if isinstance(content, bytes) else content.encode())

    def git(self, *arguments):
        command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *arguments]
        return subprocess.check_output(command, cwd=self.path, env=self.env, text=True)

    def commit(self, files):
        self.put(files)
        self.git("init", "-q")
        self.git("add", "-A")
        self.git("commit", "-qm", "Add files")

    async def reply(self, name, **given):
        settings = Settings.model_construct(state_dir=self.state, cache_dir=self.state / "cache", **self.settings)
        context = FolderContext(
            conversation=self.conversation,
            workspace=self.workspace,
            observations=self.observations,
            shell=Shell(settings, self.env, Cache(settings.cache_dir)),
            env=self.env,
            max_seconds=self.max_seconds,
        )
        return await TOOLS[name].function(context, TOOLS[name].arguments.read(given))

    async def call(self, name, **given):
        """Every result is held to the limits that all agents pass on uncut."""
        return _bounded((await self.reply(name, **given)).text)

    async def refusal(self, name, **given):
        with pytest.raises(LocumError) as caught:
            await self.call(name, **given)
        return _bounded(f"{caught.value.kind}: {caught.value}")


def _bounded(text):
    assert 0 < len(text.encode()) < 18_000 and text.count("\n") < 1_899 and text[0] not in "[{"
    return text


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
