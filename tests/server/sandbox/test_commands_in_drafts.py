"""A draft's commands run its own code, and cannot reach the original."""

from contextlib import asynccontextmanager

import anyio
import pytest

from locum.server.changes.workspace import DraftRef, Workspace
from locum.server.folder.observations import Observations
from locum.server.folder.paths import enter
from locum.server.settings import SandboxSettings
from locum.server.tools.context import FolderContext
from locum.server.tools.running import RunCommand, run_command

pytestmark = pytest.mark.anyio


class Turn:
    def __init__(self, project, shell, conversation, parent, cwd):
        self.workspace = Workspace(
            enter([parent.workspace.folder], cwd) if parent else project.folder,
            state_dir=project.state,
            env=project.env,
            conversation=conversation,
            turn=1,
            parent=parent and parent.workspace,
            draft=None if parent else DraftRef(conversation, project.folder),
        )
        self._context = FolderContext(
            conversation=conversation,
            workspace=self.workspace,
            observations=Observations(),
            shell=shell,
            env=project.env,
            max_seconds=60,
        )

    async def run(self, command):
        """Returns what the command printed."""
        reply = await run_command.function(self._context, RunCommand(command=f"{command}\ntrue"))
        return reply.text.partition("\n")[2]


@pytest.fixture
def draft(project, new_shell):
    """Opens a turn in a draft, with the sandbox switched off, which must make no difference."""

    @asynccontextmanager
    async def turn(conversation="first", *, parent=None, cwd=".", **settings):
        shell = new_shell(sandbox=SandboxSettings(enabled=False, **settings))
        opened = Turn(project, shell, conversation, parent, cwd)
        try:
            await opened.workspace.open()
            yield opened
        finally:
            await opened.workspace.close()

    return turn


async def test_three_drafts_at_once_each_import_their_own_editable_install(python_project, draft):
    shown = {}

    async def work(word):
        async with draft(word) as turn:
            await turn.run(f"sed -i s/hello/{word}/ src/greeting.py")
            shown[word] = await turn.run(".venv/bin/python -c 'import greeting; print(greeting.WORD)'")

    async with anyio.create_task_group() as drafts:
        for word in ("one", "two", "three"):
            drafts.start_soon(work, word)
    assert shown == {"one": "one", "two": "two", "three": "three"}
    assert (python_project.path / "src/greeting.py").read_text() == "WORD = 'hello'\n"


async def test_a_linked_package_in_node_modules_is_the_drafts_own(project, draft):
    project.commit({"lib/index.js": "console.log('original')", ".gitignore": "node_modules\n"})
    project.put({"node_modules/app/index.js": "require('lib')"})
    (project.path / "node_modules/lib").symlink_to(project.path / "lib")
    async with draft() as turn:
        command = "sed -i s/original/draft/ lib/index.js; touch node_modules/new; node node_modules/app"
        assert await turn.run(command) == "draft"
    assert not (project.path / "node_modules/new").exists()


async def test_make_builds_the_drafts_source_although_the_user_has_built_since(project, draft):
    project.commit({"a.txt": "original", "Makefile": "out/a: a.txt\n\tcp a.txt out/a\n", ".gitignore": "out\n"})
    project.put({"out/a": "original"})
    async with draft() as turn:
        await turn.run("echo draft > a.txt")
        project.put({"out/a": "the user's"})
        assert await turn.run("make -s; cat out/a") == "draft"
    assert (project.path / "out/a").read_text() == "the user's"


async def test_a_command_writes_only_to_the_draft_even_with_the_folder_in_write(project, draft):
    project.commit({"a.txt": "a"})
    async with draft(write=[project.path.parent, project.path]) as turn:
        project.put({"later.txt": ""})
        assert await turn.run(f"echo new > {project.path}/a.txt; touch .git/new 2> /dev/null; ls") == "a.txt"
    assert turn.workspace.changed_files == ["a.txt"]
    assert project.git("status", "-s") == "?? later.txt\n"
    assert not (project.path / ".git/new").exists()


async def test_a_secret_is_masked_and_the_copys_own_path_is_not_visible(project, draft):
    project.put({".env": "made-up-secret"})
    async with draft() as turn:
        assert (await turn.run(f"cat .env {turn.workspace.folder.path}/.env")).count("cat: ") == 2


async def test_git_works_in_the_draft_and_its_submodules_and_leaves_no_note(project, draft):
    project.commit({"a.txt": "a"})
    project.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(project.path), "lib")
    project.git("commit", "-qm", "Add a submodule")
    async with draft() as turn:
        shown = await turn.run("echo b > lib/a.txt; git diff --name-only; git -C lib log --format=%s")
    assert shown == "lib\nAdd files"
    assert turn.workspace.changed_files == ["lib/a.txt"]
    assert not turn.workspace.notes


async def test_git_works_in_the_draft_of_a_subfolder(project, draft):
    project.commit({"app/a.txt": "a", "other.txt": "b"})
    project.cwd = "app"
    async with draft() as turn:
        assert await turn.run("echo b > a.txt; git status -s") == " M a.txt"
    assert not project.git("status", "-s")


async def test_a_sub_agent_in_a_subfolder_sees_the_rest_of_the_draft_read_only(project, draft):
    project.commit({"app/a.txt": "a", "lib/b.txt": "original"})
    async with draft() as above, draft("second", parent=above, cwd="app", write=[project.path / "lib"]) as beneath:
        await above.run("echo draft > lib/b.txt")
        assert await beneath.run("rm ../lib/b.txt 2> /dev/null; cat ../lib/b.txt") == "draft"
    assert not project.git("status", "-s")
