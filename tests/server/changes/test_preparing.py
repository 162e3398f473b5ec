"""The snapshot that is taken ahead of a turn's first command."""

import threading

import anyio
import pytest

pytestmark = pytest.mark.anyio


class Cancelled(Exception):
    """Stands for the end of the turn."""


def tracker_of(turn):
    return turn.workspace._tracker


async def test_what_the_user_does_after_it_is_neither_credited_nor_undone(project, conversation, picture):
    project.commit({"edited": "old\n", "both": "one\n", "deleted": "old\n", "plain": "old\n"})
    async with conversation.turn() as turn:
        await turn.workspace.prepare_for_commands()
        assert conversation.storage.folder_snapshot.exists()
        project.put({"edited": "own\n", "both": "two\n", "added": "own\n"})
        (project.path / "deleted").unlink()
        users = picture(project.path)
        await turn.run("echo agent >> both; rm plain")
    assert turn.workspace.changed_files == ["both", "plain"]
    await conversation.changes.undo()
    assert picture(project.path) == users


async def test_a_file_that_the_user_stops_ignoring_after_it_can_be_undone(project, conversation):
    project.commit({".gitignore": "notes\n", "notes": "own\n"})
    async with conversation.turn() as turn:
        await turn.workspace.prepare_for_commands()
        project.put({".gitignore": ""})
        await turn.run("rm notes")
    await conversation.changes.undo()
    assert (project.path / "notes").read_text() == "own\n"


@pytest.mark.parametrize("draft", [None, True])
async def test_the_command_saves_nothing_again(project, conversation, draft):
    project.commit({"a": "x" * 1000})
    storage = conversation.storage
    pack = (storage.copy_snapshot if draft else storage.folder_snapshot) / "pack"
    async with conversation.turn(draft=draft) as turn:
        await turn.workspace.prepare_for_commands()
        assert pack.stat().st_size == 1000
        await turn.run("true")
        assert pack.stat().st_size == 1000


async def test_edits_go_on_while_it_is_taken(project, conversation):
    project.commit({"a": "old\n", "b": "old\n"})
    has_begun, may_go_on = threading.Event(), threading.Event()

    def pause():
        has_begun.set()
        assert may_go_on.wait(60)

    async with conversation.turn() as turn, anyio.create_task_group() as tasks:
        tasks.start_soon(anyio.to_thread.run_sync, tracker_of(turn).prepare, pause)
        await anyio.to_thread.run_sync(has_begun.wait)
        await turn.edit("a", "old", "new")
        may_go_on.set()
        await turn.run("echo more >> a")
    assert turn.workspace.changed_files == ["a"]
    await conversation.changes.undo()
    assert (project.path / "a").read_text() == "old\n"


@pytest.mark.parametrize("checks", range(7))
async def test_cancelling_it_at_any_point_leaves_commands_undoable(project, conversation, checks):
    project.commit({"a": "old\n", "b": "old\n"})
    left = iter(range(checks))

    def check_cancelled():
        if next(left, None) is None:
            raise Cancelled

    async with conversation.turn() as turn:
        with pytest.raises(Cancelled):
            tracker_of(turn).prepare(check_cancelled)
        assert not conversation.storage.unfinished_snapshot.exists()
        await turn.run("rm a")
    assert turn.workspace.changed_files == ["a"]
    await conversation.changes.undo()
    assert (project.path / "a").read_text() == "old\n"
