"""A conversation's private temp and cache."""

import os

import pytest

from locum.server.sandbox.scratch import MAX_IDLE_SECONDS, Scratch, expire, forget

pytestmark = pytest.mark.anyio

WRITE = "echo one > /tmp/note; echo two > ~/.cache/note"
READ = "cat /tmp/note ~/.cache/note"


def used(state, conversation, *, seconds_ago=0):
    scratch = Scratch.of(state, conversation)
    with scratch.in_use():
        (scratch.temp / "data").write_bytes(os.urandom(100_000))
    when = scratch.path.stat().st_mtime - seconds_ago
    os.utime(scratch.path, (when, when))
    return scratch


async def test_the_temp_and_the_cache_outlast_a_command(project):
    await project.call("run_command", command=WRITE)
    assert await project.call("run_command", command=READ) == "Exit status 0.\none\ntwo"


async def test_another_conversation_has_its_own(project):
    await project.call("run_command", command=WRITE)
    project.conversation = "c9876543210"
    assert (await project.call("run_command", command=READ)).count("No such file") == 2


async def test_forgetting_deletes_even_read_only_folders_and_follows_no_link(project):
    project.put({"kept/a.txt": ""})
    mode = (project.path / "kept").stat().st_mode
    await project.call("run_command", command="mkdir -p /tmp/a/b/c; ln -s $PWD/kept /tmp/link; chmod 0 /tmp/a/b /tmp/a")
    forget(project.state, project.conversation)
    assert not Scratch.of(project.state, project.conversation).path.exists()
    assert (project.path / "kept").stat().st_mode == mode
    assert (project.path / "kept/a.txt").exists()


async def test_a_turn_expires_what_has_long_been_idle(project, new_shell):
    old = used(project.state, "old", seconds_ago=MAX_IDLE_SECONDS + 1)
    recent = used(project.state, "recent")
    await new_shell().require(project.folder)
    assert list(old.path.parent.iterdir()) == [recent.path]


def test_past_the_cap_the_least_recently_used_goes_first(tmp_path):
    used(tmp_path, "older", seconds_ago=60)
    newer = used(tmp_path, "newer")
    expire(tmp_path, max_bytes=150_000)
    assert list(newer.path.parent.iterdir()) == [newer.path]


def test_what_a_command_is_using_never_expires(tmp_path):
    scratch = used(tmp_path, "busy")
    with scratch.in_use():
        expire(tmp_path, max_bytes=0)
    assert (scratch.temp / "data").exists()
