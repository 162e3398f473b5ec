"""write_file and edit_file."""

import asyncio
import os
import sys

import anyio
import pytest

from locum.server.changes import editing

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
    with (project.path / "f").open("rb") as reader:
        await project.call("write_file", path="f", content="a\nnew\nb\n")
        assert reader.read() == before
    assert (project.path / "f").read_bytes() == after
    assert (project.path / "f").stat().st_mode & 0o777 == 0o751


@pytest.mark.skipif(os.getuid() == 0, reason="root may write any file")
async def test_a_read_only_file_is_not_replaced(project):
    project.put({"f": "old"})
    (project.path / "f").chmod(0o444)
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


async def test_a_write_that_outlives_its_call_is_still_reported(project):
    with editing.WRITE_LOCK:
        call = asyncio.create_task(project.call("write_file", path="f", content="x"))
        while all(frame.f_code is not editing.write.__code__ for frame in sys._current_frames().values()):
            await anyio.sleep(0.01)
        call.cancel()
    await asyncio.wait([call])
    with anyio.fail_after(10):
        while not project.changed:
            await anyio.sleep(0.01)
    assert call.cancelled()
    assert project.changed == [project.path / "f"]


async def test_a_call_cancelled_before_its_turn_writes_nothing(project):
    async with anyio.create_task_group() as calls:
        with editing.WRITE_LOCK:
            calls.start_soon(lambda: project.call("write_file", path="f", content="x"))
            await anyio.wait_all_tasks_blocked()
            calls.cancel_scope.cancel()
    assert os.listdir(project.path) == []
    assert project.changed == []
