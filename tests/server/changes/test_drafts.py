"""Drafts: the working copy, applying it, and its expiry."""

import os
import shutil

import pytest

from locum.bridge.errors import LocumError
from locum.server.changes.conversation import forget, has_unapplied_draft
from locum.server.changes.drafts.working_copy import REBUILT_NOTE
from locum.server.changes.merging.patch import ChangeSize
from locum.server.changes.tracking import expiry

pytestmark = pytest.mark.anyio

LINES = "".join(f"line {number}\n" for number in range(1, 10))


async def test_the_copy_has_uncommitted_untracked_and_ignored_files_with_their_times(project, conversation, picture):
    project.commit({".gitignore": "node_modules/\n", "a": "one"})
    project.put({"a": "two", "new": "", "node_modules/left/index.js": ""})
    os.utime(project.path / "a", (1, 1))
    async with conversation.turn(draft=True) as turn:
        copy = turn.workspace.folder.path
    assert picture(copy, with_git=True) == picture(project.path)
    assert (copy / "a").stat().st_mtime == 1


@pytest.mark.parametrize("name", [".env", "prod.json", "state/config.toml"])
async def test_a_hidden_file_is_hidden_in_the_copy_too(project, conversation, name):
    project.commit({".gitignore": "prod.json\n"})
    project.put({name: "secret"})
    async with conversation.turn(draft=True) as turn:
        await turn.edit(".gitignore", "prod.json", "")
        with pytest.raises(LocumError) as caught:
            await turn.call("read_file", path=name)
    assert caught.value.kind == "not_allowed"


async def test_a_draft_lasts_across_turns_and_leaves_the_folder_alone(project, conversation, picture):
    project.commit({"a": LINES})
    before = picture(project.path, with_git=True)
    async with conversation.turn(draft=True) as turn:
        await turn.edit("a", "line 1", "one")
    workspace = await conversation.run("grep -q one a; echo b > b", draft=True)
    assert workspace.changed_files == ["a", "b"]
    assert workspace.size == ChangeSize(files=2, added=2, removed=1)
    assert picture(project.path, with_git=True) == before


async def test_an_apply_keeps_the_users_edits(project, conversation):
    project.put({"a": LINES})
    await conversation.run("sed -i 's/line 1/first/' a", draft=True)
    project.put({"a": LINES.replace("line 9", "user")})
    await conversation.changes.apply()
    assert (project.path / "a").read_text() == LINES.replace("line 9", "user").replace("line 1", "first")


async def test_a_draft_that_clashes_with_an_applied_one_writes_nothing(project, conversation, other, picture):
    project.put({"a": LINES})
    await conversation.run("sed -i 's/line 1/first/' a", draft=True)
    await other.run("sed -i 's/line 1/second/' a; touch b", draft=True)
    await conversation.changes.apply()
    before = picture(project.path)
    with pytest.raises(LocumError, match="clash in: a\\."):
        await other.changes.apply()
    assert picture(project.path) == before


@pytest.mark.parametrize(
    ("in_draft", "in_folder"),
    [
        ("rm d/a", "echo mine > d/a"),
        ("echo draft > d/a", "rm d/a"),
        ("echo draft > new", "echo mine > new"),
        ("echo draft > d/new", "mv d ../outside; ln -s ../outside d"),
        ("echo draft > d/a", "mv d ../outside; ln -s ../outside d"),
        ("mkdir new; touch new/a", "touch new"),
        ("rm -r d; touch d", "touch d/mine"),
        ("printf 'draft\\0' > d/a", "printf 'mine\\0' > d/a"),
        ("ln -s a new", "ln -s b new"),
    ],
)
async def test_each_kind_of_clash_is_a_conflict(project, conversation, other, picture, in_draft, in_folder):
    project.put({"d/a": "one\n"})
    await conversation.run(in_draft, draft=True)
    await other.run(in_folder)
    before = picture(project.path)
    with pytest.raises(LocumError) as caught:
        await conversation.changes.apply()
    assert caught.value.kind == "conflict"
    assert picture(project.path) == before


async def test_the_drafts_mode_merges_with_the_users_edit(project, conversation):
    project.put({"a": "one\n"})
    await conversation.run("chmod 755 a", draft=True)
    project.put({"a": "mine\n"})
    await conversation.changes.apply()
    assert (project.path / "a").read_text() == "mine\n"
    assert (project.path / "a").stat().st_mode & 0o777 == 0o755


async def test_a_folder_that_the_user_deleted_is_made_again_for_a_new_file(project, conversation):
    project.put({"d/old": ""})
    await conversation.run("touch d/new", draft=True)
    shutil.rmtree(project.path / "d")
    await conversation.changes.apply()
    assert os.listdir(project.path / "d") == ["new"]


async def test_markers_take_the_place_of_a_refusal_and_can_be_undone(project, conversation, picture):
    project.put({"a": "one\n", "binary": b"\0"})
    await conversation.run("echo draft > a; echo draft >> binary", draft=True)
    project.put({"a": "mine\n", "binary": b"\0mine"})
    before = picture(project.path)
    assert (await conversation.changes.apply(markers=True)).conflicts == ["a", "binary"]
    assert (project.path / "a").read_text() == "<<<<<<< folder\nmine\n=======\ndraft\n>>>>>>> draft\n"
    assert (await conversation.changes.diff()).startswith(b"diff --git a/binary")
    await conversation.changes.undo()
    assert picture(project.path) == before


async def test_a_draft_goes_on_after_it_is_applied(project, conversation):
    await conversation.run("touch a", draft=True)
    await conversation.changes.apply()
    assert not await has_unapplied_draft(project.state, conversation.id)
    workspace = await conversation.run("test -e a; touch b", draft=True)
    assert workspace.changed_files == ["b"]
    assert (await conversation.changes.apply()).files == ["b"]


async def test_undoing_an_apply_makes_the_draft_unapplied_again(project, conversation):
    await conversation.run("touch a", draft=True)
    await conversation.changes.apply()
    await conversation.changes.undo()
    assert await has_unapplied_draft(project.state, conversation.id)
    await conversation.run("touch b", draft=True)
    assert (await conversation.changes.apply()).files == ["a", "b"]


async def test_turns_in_the_folder_and_a_later_draft_share_one_stack(project, conversation):
    await conversation.run("printf 1 > a")
    await conversation.run("printf 2 > a", draft=True)
    seen = []
    for step in ("apply", "undo", "undo", "apply", "apply"):
        await getattr(conversation.changes, step)()
        seen.append([path.read_text() for path in project.path.iterdir()])
    assert seen == [["2"], ["1"], [], ["1"], ["2"]]


@pytest.mark.parametrize("cwd", [".", "part"])
async def test_changed_ignored_files_are_named_and_not_applied(project, conversation, cwd):
    project.commit({".gitignore": f"{os.path.normpath(f'/{cwd}/build')}/\n", f"{cwd}/a": ""})
    project.put({".git/info/exclude": "*.log\n"})
    project.cwd = cwd
    async with conversation.turn(draft=True) as turn:
        await turn.call("write_file", path="edited.log", content="")
        await turn.run("mkdir build; touch build/out source")
    assert turn.workspace.notes == ["Changes to ignored files are not applied: edited.log, build."]
    assert (await conversation.changes.apply()).files == ["source"]


async def test_a_file_that_the_draft_has_changed_stays_in_it_once_it_is_ignored(project, conversation):
    async with conversation.turn(draft=True) as turn:
        await turn.call("write_file", path="out/a", content="one")
        await turn.call("write_file", path=".gitignore", content="out/\n")
        await turn.run("printf two > out/a; touch out/b")
    await conversation.changes.apply()
    assert [path.read_text() for path in (project.path / "out").iterdir()] == ["two"]


async def test_a_draft_cannot_bring_a_repository_or_locums_own_files_into_the_folder(project, conversation):
    await conversation.run("mkdir -p .git/hooks state; touch .git/hooks/pre-commit state/config.toml a", draft=True)
    await conversation.changes.apply()
    assert os.listdir(project.path) == ["a"]


async def test_a_sub_agent_works_in_the_same_draft(project, conversation, other):
    project.put({"sub/a": "one\n"})
    async with conversation.turn(draft=True) as top, other.turn(parent=top, cwd="sub") as child:
        await child.edit("a", "one", "two")
        assert (await child.workspace.draft_patch()).startswith(b"diff --git a/a b/a")
    assert child.workspace.changed_files == ["a"]
    assert top.workspace.changed_files == ["sub/a"]
    assert (project.path / "sub/a").read_text() == "one\n"


async def test_a_reviewer_sees_the_draft_and_does_not_hold_up_its_apply(project, conversation, other):
    await conversation.run("echo drafted > a", draft=True)
    async with other.turn(draft=conversation) as reviewer:
        assert "drafted" in await reviewer.call("read_file", path="a")
        assert "+drafted" in await reviewer.call("show_changes")
        assert (await conversation.changes.apply()).files == ["a"]


async def test_two_separate_turns_cannot_change_one_draft_at_once(conversation, other):
    async with conversation.turn(draft=True) as first, other.turn(draft=conversation) as second:
        await first.run("touch a")
        with pytest.raises(LocumError, match="Another turn is changing this draft"):
            await second.run("touch b")


async def test_a_folder_that_is_too_large_is_refused_before_anything_is_copied(project, conversation):
    project.put({"huge": ""})
    os.truncate(project.path / "huge", 3 * 10**9)
    with pytest.raises(LocumError, match="too large for a draft"):
        await conversation.run("true", draft=True)
    assert not conversation.storage.bulk.exists()


async def test_an_ignored_folder_that_is_too_large_is_left_out_and_named(project, conversation):
    project.put({".gitignore": "data/\nsmall/\n", "data/huge": "", "small/a": ""})
    os.truncate(project.path / "data/huge", 6 * 10**9)
    workspace = await conversation.run("test -e small/a; test ! -e data", draft=True)
    assert workspace.notes == ["These ignored files are too large, and are not in the draft: data."]


async def test_an_expired_copy_is_rebuilt_with_the_drafts_changes(project, conversation):
    project.put({"a": LINES, "gone/b": ""})
    await conversation.run("sed -i 's/line 1/draft/' a; rm -r gone; ln -s a link", draft=True)
    os.utime(conversation.storage.bulk_lock, (0, 0))
    expiry.expire(project.state, project.env)
    project.put({"a": LINES.replace("line 9", "user")})
    workspace = await conversation.run("grep -q draft link; test ! -e gone; touch c", draft=True)
    assert workspace.notes == [REBUILT_NOTE]
    assert (await conversation.changes.apply()).files == ["a", "c", "gone/b", "link"]
    assert (project.path / "a").read_text() == LINES.replace("line 9", "user").replace("line 1", "draft")


async def test_past_the_cap_the_least_recently_used_copy_goes(project, conversation, other):
    project.put({"a": "x" * 10_000})
    for each in (conversation, other):
        async with each.turn(draft=True):
            pass
    hour_ago = conversation.storage.bulk_lock.stat().st_mtime - 3600
    os.utime(conversation.storage.bulk_lock, (hour_ago, hour_ago))
    expiry.expire(project.state, project.env, max_bytes=15_000)
    assert not conversation.storage.bulk.exists()
    assert other.storage.bulk.exists()


async def test_a_copy_in_use_never_expires(project, conversation):
    project.put({"a": "one"})
    async with conversation.turn(draft=True) as turn:
        expiry.expire(project.state, project.env, max_bytes=0)
        assert "one" in await turn.call("read_file", path="a")


async def test_expiry_runs_by_itself_when_a_turn_begins(project, conversation, other, eventually):
    await conversation.run("touch a")
    for path in (conversation.storage.bulk_lock, project.state / "changes/last-expiry"):
        os.utime(path, (0, 0))
    async with other.turn():
        await eventually(lambda: not conversation.storage.bulk.exists())
    assert (await conversation.changes.undo()).files == ["a"]


async def test_the_state_is_private(conversation):
    await conversation.run("touch a")
    assert conversation.storage.path.stat().st_mode & 0o077 == 0


async def test_forgetting_leaves_no_content(project, conversation):
    project.put({"a": "a rare phrase"})
    await conversation.run("echo more >> a")
    await conversation.run("echo more >> a; mkdir locked; cp a locked; chmod 500 locked", draft=True)
    await forget(project.state, [conversation.id])
    assert not [path for path in project.state.rglob("*") if path.is_file() and b"rare" in path.read_bytes()]


async def test_a_long_diff_that_is_read_again_follows_the_draft_and_the_rules(project, conversation):
    await conversation.run("seq 10000 > long; echo private > notes", draft=True)
    first = await conversation.changes.diff()
    assert await conversation.changes.diff() == first
    await conversation.run("echo last >> long", draft=True)
    assert b"+last" in await conversation.changes.diff()
    project.hidden = ["notes"]
    assert b"+private" in first and b"+private" not in await conversation.changes.diff()


async def test_a_saved_patch_that_was_cut_short_is_made_again(conversation):
    await conversation.run("seq 10000 > long", draft=True)
    whole = await conversation.changes.diff()
    os.truncate(conversation.storage.last_patch, len(whole) // 2)
    assert await conversation.changes.diff() == whole
