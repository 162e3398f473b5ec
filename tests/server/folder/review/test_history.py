"""The show_history tool."""

import re

import pytest

pytestmark = pytest.mark.anyio


@pytest.fixture
def project(project):
    project.commit({"old.py": "one\ntwo\nthree\nfour\n", ".env": "secret\n", "docs/a": "1\n"})
    project.git("mv", "old.py", "new.py")
    project.git("commit", "-qm", "Rename it")
    project.put({"new.py": "one\nTWO\nthree\nfour\n", ".env": "secret 2\n"})
    project.git("commit", "-qam", "Shout\n\nNobody heard it.")
    return project


def subjects(log):
    return re.findall(r"(?m)^[0-9a-f]{10} \d{4}-\d\d-\d\d Test: (.*)", log)


async def test_the_log_has_the_newest_commit_first(project):
    assert subjects(await project.call("show_history")) == ["Shout", "Rename it", "Add files"]


async def test_the_log_of_a_file_follows_its_rename(project):
    assert subjects(await project.call("show_history", path="new.py")) == ["Shout", "Rename it", "Add files"]


async def test_a_part_of_a_repository_has_only_its_own_commits(project):
    project.cwd = "docs"
    assert subjects(await project.call("show_history")) == ["Add files"]


async def test_a_log_that_is_cut_says_so(project):
    log = await project.call("show_history", lines=1)
    assert subjects(log) == ["Shout"]
    assert "There are older commits" in log


async def test_a_line_comes_with_the_whole_message_of_its_commit(project):
    blame = await project.call("show_history", path="new.py", line=2)
    assert "  2\tTWO" in blame
    assert subjects(blame) == ["Shout"]
    assert "Nobody heard it." in blame


async def test_lines_are_numbered_as_they_are_on_disk(project):
    project.put({"new.py": "zero\none\nTWO\n"})
    blame = await project.call("show_history", path="new.py", line=1, lines=99)
    assert "Not committed yet\n  1\tzero" in blame
    assert "  3\tTWO" in blame


@pytest.mark.parametrize("given", [{"path": ".env"}, {"path": ".env", "line": 1}, {"path": "link", "line": 1}])
async def test_a_hidden_file_has_no_history(project, given):
    (project.path / "link").symlink_to(".env")
    assert "not_allowed" in await project.refusal("show_history", **given)


@pytest.mark.parametrize(
    ("given", "words"), [({"line": 1}, "needs a file"), ({"path": "new.py", "line": 5}, "ends at line 4")]
)
async def test_a_line_that_is_not_there_is_refused(project, given, words):
    assert words in await project.refusal("show_history", **given)


async def test_an_untracked_file_is_said_to_have_no_commits(project):
    project.put({"fresh": "1\n"})
    assert "not in git yet" in await project.call("show_history", path="fresh", line=1)


async def test_a_path_is_never_taken_for_an_option(project):
    assert "No commit has touched" in await project.call("show_history", path="--patch")


async def test_a_branch_with_no_commit_says_so(project):
    project.git("checkout", "-q", "--orphan", "fresh")
    assert "no commit yet" in await project.call("show_history")


async def test_a_shallow_clone_says_that_history_is_missing(project):
    project.git("clone", "-q", "--depth=1", f"file://{project.path}", "clone")
    project.cwd = "clone"
    assert "shallow" in await project.call("show_history", path="new.py", line=1)


@pytest.mark.parametrize("line", [0, 2])
async def test_the_repositorys_settings_run_nothing_and_reveal_nothing(project, line):
    project.put({".gitattributes": "* diff=own\n"})
    project.git("config", "diff.own.textconv", f"touch {project.path}/ran; cat")
    project.git("config", "blame.ignoreRevsFile", ".env")
    history = await project.call("show_history", path="new.py", line=line)
    assert "Shout" in history
    assert "secret" not in history
    assert not (project.path / "ran").exists()


async def test_the_lines_of_a_link_are_those_of_its_file(project):
    (project.path / "link").symlink_to("new.py")
    assert "  2\tTWO" in await project.call("show_history", path="link", line=2)
