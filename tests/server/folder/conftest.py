"""A folder to work in, and the tools as a sub-agent calls them."""

import os
import subprocess

import pytest

from locum.bridge.errors import LocumError
from locum.server.folder.context import FolderContext
from locum.server.folder.paths import Folder, enter
from locum.server.tools.registry import TOOLS


class Project:
    def __init__(self, place):
        self.path = place / "project"
        self.path.mkdir()
        self.env = {"PATH": os.environ["PATH"], "HOME": str(place)}
        self.hidden = []
        self.cwd = "."
        self.max_seconds = 60
        self.changed = []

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

    async def call(self, name, **given):
        """Every result is held to the limits that all agents pass on uncut."""
        tool = TOOLS[name]
        folder = enter([Folder.root(self.path, self.hidden, [self.path / "state"])], self.cwd)
        context = FolderContext(folder, self.env, self.max_seconds, self.changed.append)
        reply = await tool.function(context, tool.arguments.read(given))
        return _bounded(reply.text)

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
