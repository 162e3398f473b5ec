"""A clone that borrows objects works in the sandbox, and a command cannot borrow any for itself."""

import pytest

from locum.server.settings import SandboxSettings

pytestmark = pytest.mark.anyio


@pytest.fixture
def lender(project):
    """A repository beside the project."""
    project.put({"../lender/a.txt": "lent text"})
    for arguments in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Lend"]):
        project.git("-C", "../lender", *arguments)
    return project.path.parent / "lender"


def borrowing(lender, clone):
    return f"git init -q {clone} && echo {lender}/.git/objects > {clone}/.git/objects/info/alternates"


async def can_read(project, lender):
    return (await project.call("run_command", command=f"ls {lender}/.git/objects")).startswith("Exit status 0.")


async def test_git_works_in_a_clone_that_borrows_from_one_that_borrows(project, lender):
    project.git("clone", "-q", "--shared", lender, "../middle")
    project.git("clone", "-q", "--shared", "../middle", ".")
    for _ in range(2):
        assert await project.call("run_command", command="git show HEAD:a.txt") == "Exit status 0.\nlent text"


async def test_only_the_lenders_objects_are_shown_and_they_are_read_only(project, lender):
    project.git("clone", "-q", "--shared", lender, ".")
    said = await project.call("run_command", command=f"cat {lender}/a.txt; touch {lender}/.git/objects/new")
    assert "No such file" in said and "Read-only file system" in said


@pytest.mark.parametrize("clone", [".", "inner", "node_modules/inner"])
async def test_a_repository_that_a_command_made_borrows_nothing_in_any_conversation(project, lender, clone):
    await project.call("run_command", command=borrowing(lender, clone))
    project.conversation = "c9876543210"
    project.cwd = clone
    assert not await can_read(project, lender)


async def test_nor_does_one_that_a_command_made_in_a_path_of_the_write_setting(project, lender):
    beside = project.path.parent / "beside"
    beside.mkdir()
    project.settings["sandbox"] = SandboxSettings(write=[beside])
    await project.call("run_command", command=borrowing(lender, beside))
    project.settings.clear()
    project.path = beside
    project.turn += 1
    assert not await can_read(project, lender)


async def test_a_lender_that_has_become_a_link_is_not_followed(project, lender):
    project.git("clone", "-q", "--shared", lender, ".")
    assert await can_read(project, lender)
    lender.symlink_to(lender.rename(lender.with_name("other")))
    assert not await can_read(project, lender)
