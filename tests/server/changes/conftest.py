"""Conversations that change a folder, turn by turn, without an agent or a server."""

import itertools
import os
import stat
import subprocess
from contextlib import asynccontextmanager

import anyio
import pytest

from locum.server.changes.conversation import ConversationChanges
from locum.server.changes.stored.storage import Storage
from locum.server.changes.workspace import DraftRef, Workspace
from locum.server.folder.observations import Observations
from locum.server.folder.paths import enter
from locum.server.tools.context import FolderContext
from locum.server.tools.registry import TOOLS

TURN_NUMBERS = itertools.count(1)


class Turn:
    """Plays the agent's part in one turn."""

    def __init__(self, project, workspace):
        self.workspace = workspace
        self._project = project

    async def call(self, name, **given):
        context = FolderContext(
            conversation="unused",
            workspace=self.workspace,
            observations=Observations(),
            shell=None,
            env=self._project.env,
            max_seconds=60,
        )
        return (await TOOLS[name].function(context, TOOLS[name].arguments.read(given))).text

    async def edit(self, path, old, new):
        return await self.call("edit_file", path=path, old=old, new=new)

    async def run(self, command):
        """Runs a tracked command in the folder, outside the sandbox."""
        async with self.workspace.tracking_command():
            subprocess.run(["bash", "-ec", command], cwd=self.workspace.folder.path, env=self._project.env, check=True)


class Conversation:
    """Everything is made afresh for each use, as after a restart."""

    def __init__(self, project, name):
        self.id = name
        self.storage = Storage(project.state, name)
        self._project = project

    @asynccontextmanager
    async def turn(self, *, draft=None, parent=None, cwd="."):
        """`draft` is True for this conversation's own draft, or else the conversation whose draft is reviewed."""
        project = self._project
        owner = self if draft is True else draft
        workspace = Workspace(
            enter([parent.workspace.folder], cwd) if parent else project.folder,
            state_dir=project.state,
            env=project.env,
            conversation=self.id,
            turn=next(TURN_NUMBERS),
            parent=parent and parent.workspace,
            draft=owner and DraftRef(owner.id, project.folder),
        )
        try:
            await workspace.open()
            yield Turn(project, workspace)
        finally:
            await workspace.close()

    async def run(self, command, *, draft=None):
        """A whole turn of one command. Returns its workspace."""
        async with self.turn(draft=draft) as turn:
            await turn.run(command)
        return turn.workspace

    @property
    def changes(self):
        project = self._project
        return ConversationChanges(project.folder, state_dir=project.state, env=project.env, conversation=self.id)


@pytest.fixture
def conversation(project):
    return Conversation(project, "first")


@pytest.fixture
def other(project):
    return Conversation(project, "second")


@pytest.fixture(scope="session")
def picture():
    """Gives the mode and the bytes of everything in a directory, by name."""

    def take(top, *, with_git=False):
        found = {}
        for path in top.rglob("*"):
            name = str(path.relative_to(top))
            mode = path.lstat().st_mode
            if ".git" in name.split("/") and not with_git:
                continue
            if stat.S_ISLNK(mode):
                found[name] = ("link", os.readlink(path))
            else:
                found[name] = (oct(mode), path.read_bytes() if stat.S_ISREG(mode) else None)
        return found

    return take


@pytest.fixture(scope="session")
def eventually():
    """Waits for what another thread or process brings about."""

    async def wait(condition):
        with anyio.fail_after(60):
            while not condition():
                await anyio.sleep(0.01)

    return wait
