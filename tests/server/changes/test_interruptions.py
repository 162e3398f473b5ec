"""A kill or a full disk, at any step, loses nothing."""

import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from locum.server.changes.conversation import forget, has_unapplied_draft

pytestmark = pytest.mark.anyio

LINES = "".join(f"line {number}\n" for number in range(1, 10))
EVERY_KIND_OF_CHANGE = """
    sed -i 's/line 1/agent/' edited
    rm deleted
    rm was-file; mkdir -m 700 was-file; ln -s ../edited was-file/link
    rm -r was-folder; echo file > was-folder
    chmod 750 kept
"""
KILLED_IN_A_TURN = """
import os, pathlib, signal, sys, anyio
from locum.server.changes.edits import editing
from locum.server.changes.workspace import DraftRef, Workspace
from locum.server.folder.paths import Folder

async def main(path, state, conversation, draft, moment):
    folder = Folder.root(pathlib.Path(path), [], [])
    draft = DraftRef(conversation, folder) if draft else None
    place = {"state_dir": pathlib.Path(state), "env": os.environ, "conversation": conversation}
    workspace = Workspace(folder, **place, turn=0, parent=None, draft=draft)
    await workspace.open()
    if moment == "command":
        async with workspace.tracking_command():
            (workspace.folder.path / "a").write_text("agent")
            os.kill(os.getpid(), signal.SIGKILL)

    def watch(event, arguments):
        if event == moment and pathlib.Path(arguments[0]).parent == workspace.folder.path:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(watch)
    await anyio.to_thread.run_sync(lambda: editing.edit(workspace, "a", old="one", new="two", every=False))

anyio.run(main, *sys.argv[1:])
"""


@pytest.fixture
def interrupt(project, conversation):
    """Runs `apply` or `undo` in another process, with a fault at one step. Gives done, refused or killed."""
    command = [sys.executable, Path(__file__).with_name("interrupter.py"), project.path, project.state, conversation.id]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=project.env, text=True) as helper:

        def attempt(*details):
            print(json.dumps(details), file=helper.stdin, flush=True)
            return helper.stdout.readline().strip()

        yield attempt


@pytest.fixture
async def drafted(project, conversation):
    project.put({"edited": LINES, "deleted": "a", "was-file": "b", "was-folder/c": "c", "kept/d": "d"})
    (project.path / "was-folder").chmod(0o750)
    return await conversation.run(EVERY_KIND_OF_CHANGE, draft=True)


def kill_once_edited(interrupt, project):
    """Leaves an apply half done."""
    for step in itertools.count():
        assert interrupt("apply", "kill", step) == "killed"
        if "agent" in (project.path / "edited").read_text():
            return
        interrupt("diff", None, 0)


@pytest.mark.parametrize(("fault", "ending"), [("kill", "killed"), ("full", "refused")])
@pytest.mark.parametrize("action", ["apply", "undo"])
async def test_the_next_use_finds_all_or_nothing(
    project, conversation, other, drafted, interrupt, picture, action, fault, ending
):
    before, after = picture(project.path), picture(drafted.folder.path)
    if action == "undo":
        await conversation.changes.apply()
        before, after = after, before
    half_written = 0
    for step in itertools.count():
        outcome = interrupt(action, fault, step)
        half_written += picture(project.path) not in (before, after)
        async with other.turn():
            pass
        if picture(project.path) == after:
            break
        assert (outcome, picture(project.path)) == (ending, before)
        assert await has_unapplied_draft(project.state, conversation.id) == (action == "apply")
    assert half_written
    assert outcome != "refused"
    assert await has_unapplied_draft(project.state, conversation.id) == (action == "undo")
    await (conversation.changes.undo() if action == "apply" else conversation.changes.apply())
    assert picture(project.path) == before


async def test_a_rollback_that_is_killed_is_taken_up_again(project, drafted, interrupt, picture):
    before = picture(project.path)
    kill_once_edited(interrupt, project)
    for step in itertools.count():
        if interrupt("diff", "kill", step) != "killed":
            break
    assert step > 1
    assert picture(project.path) == before


async def test_what_the_user_edits_after_a_kill_survives_the_rollback(project, conversation, drafted, interrupt):
    kill_once_edited(interrupt, project)
    project.put({"edited": (project.path / "edited").read_text().replace("line 9", "user")})
    await conversation.changes.diff()
    assert (project.path / "edited").read_text() == LINES.replace("line 9", "user")


async def test_forgetting_a_conversation_first_rolls_back_its_apply(project, conversation, drafted, interrupt, picture):
    before = picture(project.path)
    kill_once_edited(interrupt, project)
    await forget(project.state, [conversation.id])
    assert picture(project.path) == before


def kill_in_a_turn(project, conversation, *, draft, moment="command"):
    """Any other moment is the event at which an edit of the file `a`, from `one` to `two`, is killed."""
    command = [sys.executable, "-c", KILLED_IN_A_TURN, project.path, project.state, conversation.id, draft, moment]
    assert subprocess.run(command, env=project.env, check=False).returncode < 0


async def test_a_killed_servers_command_is_undone_without_the_users_later_work(project, conversation, eventually):
    project.put({"a": "one"})
    kill_in_a_turn(project, conversation, draft="")
    killed = (conversation.storage.running_commands / "0").stat().st_mtime

    def save_later():
        project.put({"users": ""})
        return (project.path / "users").stat().st_ctime > killed + 0.5

    await eventually(save_later)
    assert (await conversation.changes.undo()).files == ["a"]
    assert sorted(os.listdir(project.path)) == ["a", "users"]


async def test_a_killed_servers_command_stays_in_the_draft(project, conversation):
    kill_in_a_turn(project, conversation, draft="yes")
    assert await has_unapplied_draft(project.state, conversation.id)
    assert (await conversation.changes.apply()).files == ["a"]


@pytest.mark.parametrize(("moment", "text"), [("os.rename", "one"), ("os.remove", "two")])
async def test_a_killed_edit_leaves_no_temporary_file_and_a_true_diff(project, conversation, other, moment, text):
    project.put({"a": "one"})
    kill_in_a_turn(project, conversation, draft="", moment=moment)
    async with other.turn():
        assert os.listdir(project.path) == ["a"]
    assert (project.path / "a").read_text() == text
    assert (b"+two" in await conversation.changes.diff()) == (text == "two")


@pytest.mark.parametrize(("moment", "text"), [("os.rename", "one"), ("os.remove", "two")])
async def test_after_a_killed_edit_a_draft_applies_as_its_agent_sees_it(project, conversation, picture, moment, text):
    project.put({"a": "one"})
    kill_in_a_turn(project, conversation, draft="yes", moment=moment)
    workspace = await conversation.run("cp a b", draft=True)
    await conversation.changes.apply()
    assert (project.path / "a").read_text() == text
    assert picture(project.path) == picture(workspace.folder.path)


async def test_a_running_turns_next_edit_clears_up_after_a_killed_one(project, conversation, other):
    project.put({"a": "one"})
    async with other.turn() as turn:
        kill_in_a_turn(project, conversation, draft="", moment="os.rename")
        await turn.call("write_file", path="b", content="")
    assert sorted(os.listdir(project.path)) == ["a", "b"]
