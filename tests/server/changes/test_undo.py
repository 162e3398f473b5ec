"""The diff and the undo of a turn that changes the folder itself."""

import os
import subprocess

import anyio
import pytest

from locum.bridge.errors import LocumError
from locum.server.changes.conversation import forget
from locum.server.changes.merging.patch import ChangeSize

pytestmark = pytest.mark.anyio

LINES = "".join(f"line {number}\n" for number in range(1, 10))


def replace_in(path, old, new):
    path.write_text(path.read_text().replace(old, new))


async def test_edits_moves_and_deletions_are_undone_without_a_snapshot(project, conversation, picture):
    project.put({"a": LINES, "src/b": "b", "old/c": b"\0"})
    (project.path / "old/empty").mkdir(mode=0o750)
    before = picture(project.path)
    async with conversation.turn() as turn:
        await turn.edit("a", "line 1", "first")
        await turn.call("write_file", path="new/deep/d", content="d")
        await turn.call("move_file", path="src", to="lib/src")
        await turn.call("delete_file", path="old")
    await conversation.changes.undo()
    assert picture(project.path) == before
    assert not conversation.storage.bulk.exists()


async def test_a_turn_that_does_nothing_leaves_nothing_in_the_state(project, conversation):
    async with conversation.turn():
        pass
    assert not project.state.exists()


async def test_a_commands_changes_are_listed_and_measured(project, conversation):
    project.put({"a": LINES, "b": "b\n", "same": "same"})
    workspace = await conversation.run("sed -i 's/line 1/one/' a; rm b; echo c > c; touch same; touch t; rm t")
    assert workspace.changed_files == ["a", "b", "c"]
    assert workspace.size == ChangeSize(files=3, added=2, removed=2)


async def test_a_rewrite_that_keeps_the_size_and_the_time_is_noticed(project, conversation):
    project.put({"a": "one", "stamp": ""})
    workspace = await conversation.run("touch -r a stamp; printf two > a; touch -r stamp a")
    assert "a" in workspace.changed_files


async def test_a_cancelled_commands_changes_are_recorded(project, conversation):
    async with conversation.turn() as turn:
        with anyio.CancelScope() as scope:
            async with turn.workspace.tracking_command():
                project.put({"made": ""})
                scope.cancel()
                await anyio.sleep_forever()
    assert turn.workspace.changed_files == ["made"]


async def test_what_the_user_changes_between_commands_is_not_in_the_diff_and_survives_the_undo(project, conversation):
    project.put({"a": LINES})
    async with conversation.turn() as turn:
        await turn.run("sed -i 's/line 1/agent/' a")
        replace_in(project.path / "a", "line 5", "user")
        project.put({"notes": "user"})
        await turn.run("true")
        await turn.edit("a", "line 9", "agent")
    changed_lines = [line for line in (await conversation.changes.diff()).split(b"\n") if line[:1] in (b"+", b"-")]
    assert changed_lines == [b"--- a/a", b"+++ b/a", b"-line 1", b"+agent", b"-line 9", b"+agent"]
    await conversation.changes.undo()
    assert (project.path / "a").read_text() == LINES.replace("line 5", "user")
    assert (project.path / "notes").exists()


async def test_a_users_edit_of_the_agents_own_line_is_not_in_the_diff(project, conversation):
    project.put({"a": "one\n"})
    async with conversation.turn() as turn:
        await turn.edit("a", "one", "two")
        project.put({"a": "mine\n"})
        await turn.edit("a", "mine", "three")
    assert b"+mine" not in await conversation.changes.diff()


async def test_an_undo_that_clashes_names_the_file_and_writes_nothing(project, conversation, picture):
    project.put({"a": "one\n", "b": "one\n"})
    await conversation.run("echo two > a; echo two > b")
    project.put({"b": "mine\n"})
    before = picture(project.path)
    with pytest.raises(LocumError, match="clash in: b\\.") as caught:
        await conversation.changes.undo()
    assert caught.value.kind == "conflict"
    assert picture(project.path) == before


async def test_a_new_folder_stays_if_the_user_has_put_a_file_in_it(project, conversation):
    await conversation.run("mkdir new; touch new/agents")
    project.put({"new/users": ""})
    await conversation.changes.undo()
    assert os.listdir(project.path / "new") == ["users"]


async def test_undos_go_back_turn_by_turn_and_applies_put_them_back(project, conversation):
    project.put({"a": "0"})
    for command in ("printf 1 > a", "true", "printf 2 > a"):
        await conversation.run(command)
    seen = []
    for step in ("undo", "undo", "apply", "apply", "undo"):
        await getattr(conversation.changes, step)()
        seen.append((project.path / "a").read_text())
    assert seen == ["1", "0", "1", "2", "1"]


@pytest.mark.parametrize(("step", "reason"), [("undo", "no change in the folder"), ("apply", "no unapplied changes")])
async def test_having_nothing_to_do_is_an_error(conversation, step, reason):
    with pytest.raises(LocumError, match=reason):
        await getattr(conversation.changes, step)()


async def test_an_undo_is_refused_while_a_turn_is_changing_files(conversation):
    async with conversation.turn() as turn:
        await turn.call("write_file", path="a", content="")
        with pytest.raises(LocumError) as caught:
            await conversation.changes.undo()
    assert caught.value.kind == "busy"


async def test_a_diff_says_that_a_running_commands_changes_are_missing(conversation):
    async with conversation.turn() as turn, turn.workspace.tracking_command():
        assert (await conversation.changes.diff()).startswith(b"# A command is running")
    assert await conversation.changes.diff() == b""


async def test_a_file_in_a_folder_that_became_read_only_is_restored(project, conversation, picture):
    project.put({"d/a": "one"})
    before = picture(project.path)
    await conversation.run("echo two > d/a; chmod 555 d")
    await conversation.changes.undo()
    assert picture(project.path) == before


async def test_a_sub_agents_changes_are_its_own_and_those_of_the_turn_above(project, conversation, other):
    project.put({"sub/a": "one\n"})
    async with conversation.turn() as top, other.turn(parent=top, cwd="sub") as child:
        await child.edit("a", "one", "two")
        await child.run("touch b")
    await forget(project.state, [other.id])
    assert child.workspace.changed_files == ["a", "b"]
    assert (await conversation.changes.undo()).files == ["sub/a", "sub/b"]


async def test_an_edit_during_another_turns_command_is_recorded_once(project, conversation, other):
    project.put({"a": "one\n"})
    async with conversation.turn() as top, other.turn(parent=top) as child, child.workspace.tracking_command():
        project.put({"a": "one\ntwo\n"})
        await top.edit("a", "two", "2")
        await top.call("write_file", path="b", content="")
    await conversation.changes.undo()
    assert child.workspace.changed_files == ["a"]
    assert (project.path / "a").read_text() == "one\n"


@pytest.mark.parametrize("with_git", [False, True])
async def test_an_edit_of_gitignore_makes_no_file_seem_added_or_deleted(project, conversation, with_git):
    (project.commit if with_git else project.put)({".gitignore": "*.log\n"})
    project.put({"users.log": "", "users.txt": ""})
    async with conversation.turn() as turn:
        await turn.run("echo '*.txt' > .gitignore")
        await turn.run("true")
    assert turn.workspace.changed_files == [".gitignore"]


async def test_changed_ignored_files_are_named_as_beyond_undo(project, conversation):
    project.commit({".gitignore": "*.log\nbuild/\nkept/\n", "logs/.keep": ""})
    project.put({"logs/a.log": "", "build/deep/b": "", "kept/c": ""})
    workspace = await conversation.run("rm logs/a.log; echo x > build/deep/b; mkdir __pycache__; touch __pycache__/m d")
    expected = ["Changes to ignored files cannot be undone: logs/a.log, build."]
    assert workspace.notes == expected
    assert (await conversation.changes.undo()).notes == expected


async def test_a_cache_that_ignores_itself_is_not_worth_a_note(conversation):
    workspace = await conversation.run("mkdir -p .pytest_cache/v; echo '*' > .pytest_cache/.gitignore")
    assert (workspace.changed_files, workspace.notes) == ([], [])


async def test_a_tracked_file_is_recorded_even_if_gitignore_matches_it(project, conversation):
    project.commit({"build/tracked": "one"})
    project.put({".gitignore": "build/\n", "build/output": ""})
    workspace = await conversation.run("echo two | tee build/tracked build/output")
    assert workspace.changed_files == ["build/tracked"]


async def test_a_nested_repository_has_its_own_ignore_rules(project, conversation):
    project.commit({"a": ""})
    project.git("init", "-q", "inner")
    project.put({"inner/.git/info/exclude": "*.out\n"})
    workspace = await conversation.run("touch inner/source inner/a.out")
    assert workspace.changed_files == ["inner/source"]


async def test_a_file_too_large_to_save_is_named_and_left_alone(project, conversation):
    workspace = await conversation.run("dd if=/dev/null of=huge bs=1 seek=200000000 2>/dev/null; touch small")
    await conversation.changes.undo()
    assert workspace.notes == ["Changes to files that could not be saved cannot be undone: huge."]
    assert os.listdir(project.path) == ["huge"]


async def test_locums_own_files_in_the_folder_are_never_recorded(project, conversation):
    project.put({"state/config": "one"})
    workspace = await conversation.run("echo two > state/config")
    assert workspace.changed_files == []


async def test_a_diff_names_a_hidden_file_and_shows_none_of_it(project, conversation):
    project.put({".npmrc": "secret one\n", "a": "one\n"})
    await conversation.run("echo secret two > .npmrc; echo two > a")
    diff = await conversation.changes.diff()
    assert diff.startswith(b"# Changed, but hidden and not shown: .npmrc\n")
    assert b"secret" not in diff
    subprocess.run(["git", "apply", "--reverse", "--check"], input=diff, cwd=project.path, env=project.env, check=True)


@pytest.mark.parametrize("name", ["a b", "{a,b}", "[a]*", 'a"\\b', "caf\xe9"])
async def test_a_diff_sends_a_legacy_encoding_as_binary_whatever_the_name(project, conversation, name):
    async with conversation.turn() as turn, turn.workspace.tracking_command():
        project.put({name: b"\xff\n"})
    assert "GIT binary patch" in (await conversation.changes.diff()).decode()


async def test_a_diff_shows_a_file_whose_folder_has_become_a_link(project, conversation):
    project.put({"d/a": "shown\n", "d/.npmrc": "secret\n"})
    await conversation.run("rm -r d; ln -s elsewhere d")
    diff = await conversation.changes.diff()
    assert b"-shown" in diff
    assert b"secret" not in diff


@pytest.mark.parametrize("place", [".", "part"])
async def test_git_takes_the_diff_of_a_part_of_a_repository(project, conversation, place):
    project.commit({"part/a": "one\n"})
    project.cwd = "part"
    await conversation.run("echo two > a")
    diff = await conversation.changes.diff()
    subprocess.run(["git", "apply", "--reverse"], input=diff, cwd=project.path / place, env=project.env, check=True)
    assert (project.path / "part/a").read_text() == "one\n"


async def test_a_new_file_is_undone_whatever_permissions_it_has_got(project, conversation):
    await conversation.run("echo new > a")
    (project.path / "a").chmod(0o777)
    await conversation.changes.undo()
    assert os.listdir(project.path) == []


async def test_edits_and_undo_work_where_git_is_not_installed(project, conversation, tmp_path):
    project.put({"a": LINES})
    project.env["PATH"] = str(tmp_path / "no-programs")
    async with conversation.turn() as turn:
        await turn.edit("a", "line 1", "one\ntwo")
    assert (turn.workspace.size, turn.workspace.notes) == (ChangeSize(files=1, added=2, removed=1), [])
    await conversation.changes.undo()
    assert (project.path / "a").read_text() == LINES


async def test_a_git_in_the_folder_is_never_run(project, conversation, tmp_path):
    project.put({"bin/git": f"#!/bin/sh\ntouch {tmp_path}/ran\n"})
    (project.path / "bin/git").chmod(0o755)
    project.env |= {"PATH": f"{project.path}/bin:{project.env['PATH']}"}
    await conversation.run("echo new > a")
    await conversation.changes.undo()
    assert not (tmp_path / "ran").exists()


async def test_what_a_command_makes_is_not_hidden_for_being_ignored(project, conversation):
    project.commit({".gitignore": "*.json\n"})
    await conversation.run("echo passed > report.json")
    async with conversation.turn() as turn:
        assert "passed" in await turn.call("read_file", path="report.json")


async def test_damaged_undo_data_is_never_written_to_the_folder(project, conversation):
    project.put({"a": "one"})
    await conversation.run("printf two > a")
    for saved in conversation.storage.contents.directory.iterdir():
        saved.write_bytes(b"")
    with pytest.raises(LocumError, match="missing or damaged"):
        await conversation.changes.undo()
    assert (project.path / "a").read_text() == "two"
