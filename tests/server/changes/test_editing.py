"""write_file and edit_file."""

import asyncio
import os

import anyio
import pytest

from locum.server.changes.stored.storage import writing_to_folders

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("call", [{"name": "read_file"}, {"name": "write_file", "content": "x"}])
async def test_what_is_not_a_text_file_of_a_fair_size_is_refused(project, call):
    project.put({"binary": b"a\0b", "folder/f": "", "huge": ""})
    os.mkfifo(project.path / "pipe")
    os.truncate(project.path / "huge", 10**10)
    reasons = {"binary": "binary", "folder": "a folder", "pipe": "pipe", "binary/f": "Cannot"}
    reasons["huge"] = "binary" if call["name"] == "read_file" else "limit: "
    for path, reason in (reasons | {"x" * 300: "too long"}).items():
        assert reason in (await project.refusal(**call, path=path)).replace(repr(path), "")
    assert not project.changed


async def test_every_file_tool_applies_the_path_check(project):
    project.put({".env": "old", "../outside": "old"})
    (project.path / "link").symlink_to("../new")
    for path in (".env", "../outside", "link", ".git/hooks/pre-commit", "state/config.toml"):
        assert "not_allowed" in await project.refusal("read_file", path=path)
        assert "not_allowed" in await project.refusal("write_file", path=path, content="new")
        assert "not_allowed" in await project.refusal("edit_file", path=path, old="old", new="new")
    assert sorted(os.listdir(project.path)) == [".env", "link"]


async def test_a_new_file_gets_its_folders_and_follows_the_umask(project):
    before = os.umask(0o027)
    try:
        await project.call("write_file", path="a/b/c", content="")
    finally:
        os.umask(before)
    assert project.changed == [project.path / "a/b/c"]
    assert project.changed[0].stat().st_mode & 0o777 == 0o640
    assert os.listdir(project.path / "a/b") == ["c"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"\xef\xbb\xbfa\r\nb\r\n", b"\xef\xbb\xbfa\r\nnew\r\nb\r\n"),
        (b"a\r\nb\nc\n", b"a\r\nnew\nb\n"),
        (b"b\r\na\nb\n", b"a\nnew\nb\n"),
        (b"a\nb\r\n", b"a\nnew\nb\r\n"),
        ("a\r\n".encode("utf-16"), "a\r\nnew\r\nb\r\n".encode("utf-16")),
    ],
)
async def test_a_replaced_file_keeps_its_mode_endings_and_mark(project, before, after):
    project.put({"f": before})
    (project.path / "f").chmod(0o751)
    await project.call("read_file", path="f")
    with (project.path / "f").open("rb") as reader:
        await project.call("write_file", path="f", content="a\nnew\nb\n")
        assert reader.read() == before
    assert (project.path / "f").read_bytes() == after
    assert (project.path / "f").stat().st_mode & 0o777 == 0o751


@pytest.mark.skipif(os.getuid() == 0, reason="root may write any file")
async def test_a_read_only_file_is_not_replaced(project):
    project.put({"f": "old"})
    (project.path / "f").chmod(0o444)
    await project.call("read_file", path="f")
    assert "Permission denied" in await project.refusal("write_file", path="f", content="new")


async def test_an_edit_through_a_link_changes_the_target_and_keeps_the_link(project):
    project.put({"f": b"\xff\r\none\r\ntwo\r\n"})
    (project.path / "link").symlink_to("f")
    assert "line 2" in await project.call("edit_file", path="link", old="one\ntwo", new="1\n2\n3")
    assert (project.path / "f").read_bytes() == b"\xff\r\n1\r\n2\r\n3\r\n"
    assert (project.path / "link").is_symlink()
    assert project.changed == [project.path / "f"]


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("x", "", "at lines 1 and 3"),
        ("aa", "", "2 times"),
        ("z", "", "does not occur"),
        ("", "y", "is empty"),
        ("aaa", "\0", "NUL"),
        ("aaa", "\ud800", "Bad argument"),
    ],
)
async def test_an_edit_that_is_unclear_changes_nothing(project, old, new, reason):
    project.put({"f": "x\naaa\nx\n"})
    assert reason in await project.refusal("edit_file", path="f", old=old, new=new)
    assert (project.path / "f").read_text() == "x\naaa\nx\n"
    assert not project.changed


async def test_edits_of_one_file_at_once_all_land(project):
    project.put({"f": "".join(f"<{number}>" for number in range(30))})
    await asyncio.gather(*(project.call("edit_file", path="f", old=f"<{number}>", new="") for number in range(30)))
    assert (project.path / "f").read_text() == ""


async def test_a_call_cancelled_before_its_turn_writes_nothing(project):
    async with anyio.create_task_group() as calls:
        with writing_to_folders(project.state):
            calls.start_soon(lambda: project.call("write_file", path="f", content="x"))
            await anyio.wait_all_tasks_blocked()
            calls.cancel_scope.cancel()
    assert os.listdir(project.path) == []
    assert project.changed == []


async def test_all_replaces_every_occurrence_and_names_the_lines(project):
    project.put({"f": "old(old)\r\nother\r\nold\r\n"})
    reply = await project.call("edit_file", file_path="f", old_string="old", new_string="new", replace_all=True)
    assert reply == "Edited 'f' in 3 places, at lines 1, 3."
    assert (project.path / "f").read_bytes() == b"new(new)\r\nother\r\nnew\r\n"


async def test_all_cannot_grow_a_file_past_the_limit(project):
    project.put({"f": "a" * 100_000})
    assert "limit: " in await project.refusal("edit_file", path="f", old="a", new="b" * 1_000_000, all=True)


async def test_a_file_that_was_not_read_is_not_replaced(project):
    project.put({"f": "mine"})
    assert "not read it" in await project.refusal("write_file", path="f", content="new")


async def test_an_edit_does_not_count_as_reading_the_file(project):
    project.put({"f": "one two"})
    await project.call("edit_file", path="f", old="one", new="1")
    assert "not read it" in await project.refusal("write_file", path="f", content="new")


@pytest.mark.parametrize("edits_meanwhile", [False, True])
async def test_a_line_that_the_user_adds_after_the_read_is_not_lost(project, edits_meanwhile):
    project.put({"f": "one\n"})
    await project.call("read_file", path="f")
    project.put({"f": "one\nmine\n"})
    if edits_meanwhile:
        await project.call("edit_file", path="f", old="one", new="1")
    assert "changed since you read it" in await project.refusal("write_file", path="f", content="new\n")
    assert "mine" in (project.path / "f").read_text()


async def test_a_read_outlasts_the_turn_and_follows_the_agents_own_changes(project):
    project.put({"f": "one"})
    await project.call("read_file", path="f")
    project.turn += 1
    await project.call("edit_file", path="f", old="one", new="two")
    await project.call("move_file", path="f", to="g")
    await project.call("write_file", path="g", content="three")
    assert await project.call("write_file", path="g", content="four") == "Replaced 'g'."


async def test_another_conversations_read_does_not_count(project):
    project.put({"f": "one"})
    await project.call("read_file", path="f")
    project.conversation = "another"
    assert "not read it" in await project.refusal("write_file", path="f", content="new")


@pytest.mark.parametrize(
    "call",
    [
        {"name": "write_file", "content": "Gr\ufffd\ufffde = 1\n"},
        {"name": "write_file", "content": "Groesse = 1\n"},
        {"name": "edit_file", "old": "= 1", "new": "= L\xe4nge"},
        {"name": "edit_file", "old": "Gr\ufffd\ufffde", "new": "size"},
    ],
)
async def test_a_lossy_change_to_a_legacy_encoding_is_refused_with_its_cause(project, call):
    project.put({"f": "Gr\xf6\xdfe = 1\n".encode("cp1252")})
    await project.call("read_file", path="f")
    assert "not UTF-8" in await project.refusal(**call, path="f")
    assert not project.changed


async def test_an_ignored_config_file_stays_visible_only_while_it_is_the_agents_own_work(project):
    project.commit({".gitignore": "*.json\n"})
    await project.call("write_file", path="local.json", content="key: none")
    project.turn += 1
    assert "key: none" in await project.call("read_file", path="local.json")
    project.put({"local.json": "key: real"})
    assert "not_allowed" in await project.refusal("read_file", path="local.json")
