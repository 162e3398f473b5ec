"""The show_changes tool."""

import os
import re
import shutil
import subprocess

import pytest

from locum.bridge.errors import LocumError

pytestmark = pytest.mark.anyio


def headings(diff):
    return re.findall(r'^diff --git .* "?b/(.*?)"?$', diff, re.MULTILINE)


def snapshot(folder):
    return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in folder.rglob("*")}


async def test_a_clean_tree_has_no_changes(project):
    project.commit({"a": "1\n"})
    assert "No changes" in await project.call("show_changes")


async def test_the_diff_of_staged_unstaged_and_new_files_rebuilds_the_tree(project):
    project.commit({"edited": "old\n", "staged": "1\n", "gone": "bye\n", "moved": "same\n", ".gitignore": "*.log\n"})
    after = {"edited": "new\n", "staged": "2\n", "new/caf\xe9": "a\r\nb", "empty": ""}
    project.put(after | {"x.log": "ignored"})
    project.git("add", "staged")
    project.git("mv", "moved", "there")
    (project.path / "gone").unlink()
    project.put({"../patch": await project.call("show_changes") + "\n"})
    project.git("clone", "-q", ".", "../copy")
    project.git("-C", "../copy", "apply", "--whitespace=nowarn", "../patch")
    copy = project.path.parent / "copy"
    assert sorted(os.listdir(copy)) == [".git", ".gitignore", "edited", "empty", "new", "staged", "there"]
    assert {name: (copy / name).read_bytes().decode() for name in after} == after


async def test_every_file_is_new_before_the_first_commit(project):
    project.git("init", "-q")
    project.put({"a": "1\n", "b": "2\n"})
    project.git("add", "a")
    assert headings(await project.call("show_changes")) == ["a", "b"]


async def test_the_base_can_be_an_older_commit(project):
    project.commit({"b": "2\n"})
    project.commit({"b": "3\n"})
    assert "-2\n+3" in await project.call("show_changes", base="HEAD~1")


async def test_hidden_files_are_left_out_however_they_changed(project):
    odd = ['a "b"/.env', "caf\xe9\t/.env", "x b/.env", "line\n/.env", "state/db"]
    project.commit({name: f"secret {name}\n" for name in [".env", ".npmrc", "a.pem", "plain", *odd]} | {"was": "1\n"})
    project.git("mv", ".npmrc", "notes")
    project.git("mv", "plain", ".netrc")
    (project.path / "a.pem").unlink()
    (project.path / "was").unlink()
    project.put(dict.fromkeys([".env", ".env.new", "was/.env", *odd], "diff --git a/x b/x\nsecret\n"))
    project.git("add", "was")
    diff = await project.call("show_changes")
    assert headings(diff) == ["was"]
    assert "notes: renamed from or to a hidden file" in diff
    assert "a.pem: changed, but hidden" in diff
    assert "secret" not in diff


async def test_a_conflict_is_shown_unless_its_file_is_hidden(project):
    project.commit({"a": "0\n", ".env": "0\n"})
    project.commit({"a": "1\n", ".env": "secret\n"})
    project.commit({"a": "2\n", ".env": "secret 2\n"})
    with pytest.raises(subprocess.CalledProcessError):
        project.git("revert", "HEAD~1")
    diff = await project.call("show_changes")
    assert "+<<<<<<<" in diff
    assert "secret" not in diff


@pytest.mark.parametrize(
    "base", ["HEAD:.env", "HEAD:vault", ":.env", "--output=made", "^HEAD", "HEAD..--output=made", "nope"]
)
async def test_a_base_must_be_a_commit(project, base):
    project.commit({".env": "secret\n", "vault/a": "secret\n"})
    assert "is not a commit" in await project.refusal("show_changes", base=base)
    assert not (project.path / "made").exists()


async def test_a_part_of_a_repository_shows_only_its_own_changes(project):
    project.commit({"[s]rc/a": "1\n", "[s]rc/own": "1\n", "src/a": "1\n", "[s]rc2/a": "1\n", "top": "secret\n"})
    project.put({"[s]rc/a": "2\n", "[s]rc/new": "2\n"})
    project.put(dict.fromkeys(["top", "src/a", "src/b", "[s]rc2/a", "[s]rc/own"], "secret 2\n"))
    project.hidden = [r"/\[s]rc/own"]
    project.cwd = "[s]rc"
    diff = await project.call("show_changes")
    assert headings(diff) == ["a", "new"]
    assert "secret" not in diff


async def test_new_links_and_odd_files_are_named_but_not_opened(project):
    project.commit({".env": "secret\n"})
    project.put({"binary": b"\0secret", "huge": "", "inner/a": "secret\n"})
    project.git("init", "-q", "inner")
    os.truncate(project.path / "huge", 10**10)
    os.mkfifo(project.path / "pipe")
    (project.path / "link").symlink_to(".env")
    diff = await project.call("show_changes")
    assert headings(diff) == ["binary", "link"]
    assert "huge: new, but too large" in diff
    assert "inner/: a new repository" in diff
    assert "+.env" in diff
    assert "secret" not in diff


async def test_it_runs_nothing_that_the_repository_configures_and_writes_nothing(project):
    project.commit({"a": "1\n", "touched": "1\n", ".gitattributes": "* diff=own\ntouched filter=x=y\n"})
    project.put({"../program": f"#!/bin/sh\ntouch {project.path.parent}/ran\n"})
    program = project.path.parent / "program"
    program.chmod(0o755)
    project.put({".git/hooks/README": ""})
    for copy in (".git/hooks/post-index-change", "git"):
        shutil.copy(program, project.path / copy)
    for key in ("diff.external", "diff.own.command", "diff.own.textconv", "core.fsmonitor", "core.pager"):
        project.git("config", key, str(program))
    for key, value in {"clean": program, "process": program, "required": "true"}.items():
        project.git("config", f"filter.x=y.{key}", str(value))
    project.put({"a": "2\n"})
    os.utime(project.path / "touched", (1, 1))
    project.env |= {"GIT_EXTERNAL_DIFF": str(program), "GIT_DIR": "nowhere", "PATH": f".:{project.env['PATH']}"}
    before = snapshot(project.path)
    assert headings(await project.call("show_changes")) == ["a", "git"]
    assert snapshot(project.path) == before
    assert not (project.path.parent / "ran").exists()


async def test_it_runs_nothing_that_a_submodule_configures(project):
    project.put({"inner/a": "1\n", "inner/.gitattributes": "* filter=own\n"})
    for command in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Add files"]):
        project.git("-C", "inner", *command)
    project.commit({})
    project.git("-C", "inner", "config", "filter.own.clean", f"touch {project.path.parent}/ran")
    project.put({"inner/a": "2\n"})
    assert "inner/a" in await project.call("show_changes")
    assert not (project.path.parent / "ran").exists()


async def test_a_partial_clone_fetches_nothing(project):
    project.commit({"a": "1\n"})
    blob = project.git("rev-parse", "HEAD:a").strip()
    (project.path / ".git/objects" / blob[:2] / blob[2:]).unlink()
    for key, value in {"url": ".", "promisor": "true", "uploadpack": "touch ran; false"}.items():
        project.git("config", f"remote.origin.{key}", value)
    project.put({"a": "2\n"})
    assert "git failed" in await project.refusal("show_changes")
    assert not (project.path / "ran").exists()


async def test_a_linked_working_tree_is_a_repository_too(project):
    project.commit({"a": "1\n"})
    project.git("worktree", "add", "-q", "other")
    project.put({"other/a": "2\n"})
    project.cwd = "other"
    assert "-1\n+2" in await project.call("show_changes")


async def test_following_the_notes_gives_all_of_a_big_diff(project):
    project.commit({"a": ""})
    project.put({"a": "".join(f"{number}\n" for number in range(3000)), "b": "\U0001f600" * 10_000 + "\n"})
    pages = [await project.call("show_changes")]
    while following := re.findall(r"line=(\d+)", pages[-1]):
        pages.append(await project.call("show_changes", line=following[0]))
    assert re.findall(r"^\+(\d+)$", "\n".join(pages), re.MULTILINE) == [str(number) for number in range(3000)]
    assert "".join(pages).count("\U0001f600") == 10_000


async def test_a_page_that_ends_inside_a_file_says_where_the_next_file_starts(project):
    project.commit({"a": ""})
    project.put({"a": "line\n" * 3000, "b": "new\n"})
    skip_to = re.search(r"starts at line (\d+)", await project.call("show_changes"))[1]
    assert (await project.call("show_changes", line=skip_to)).startswith("diff --git a/b b/b")


async def test_without_git_it_says_so(project):
    project.commit({"a": ""})
    project.env["PATH"] = str(project.path.parent / "nothing")
    assert "not_installed" in await project.refusal("show_changes")


async def test_what_git_prints_when_it_fails_is_kept_apart_from_the_advice(project):
    project.commit({"a": ""})
    project.put({".git/config": "[broken\n"})
    with pytest.raises(LocumError) as caught:
        await project.call("show_changes")
    assert "bad config line" in caught.value.output
    assert caught.value.cause == "git failed."
    assert caught.value.advice == "Use read_file and search_files instead."


async def test_a_git_that_was_planted_in_the_project_does_not_run(project):
    project.commit({"bin/git": f"#!/bin/sh\n: > {project.path}/ran\n"})
    (project.path / "bin/git").chmod(0o755)
    project.env["PATH"] = f"{project.path}/bin:{project.env['PATH']}"
    await project.call("show_changes")
    assert not (project.path / "ran").exists()
