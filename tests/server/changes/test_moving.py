"""move_file and delete_file."""

import os

import pytest

pytestmark = pytest.mark.anyio


async def test_a_move_makes_the_missing_folders_and_reports_both_names(project):
    project.put({"a": "text"})
    await project.call("move_file", path="a", to="x/y/b")
    assert (project.path / "x/y/b").read_text() == "text"
    assert project.workspace.changed_files == ["a", "x/y/b"]


async def test_a_folder_is_deleted_with_all_in_it(project):
    project.put({"old/a": "", "old/deep/b": b"\0"})
    assert await project.call("delete_file", path="old/") == "Deleted the folder 'old/' with 2 files."
    assert os.listdir(project.path) == []


@pytest.mark.parametrize("call", [{"name": "delete_file"}, {"name": "move_file", "to": "moved"}])
@pytest.mark.parametrize("target", ["folder", "../outside", ".env", "missing"])
async def test_a_link_is_taken_itself_and_its_target_stays(project, call, target):
    project.put({"folder/f": "", "../outside": "", ".env": ""})
    (project.path / "link").symlink_to(target)
    await project.call(**call, path="link")
    assert set(os.listdir(project.path)) - {"moved"} == {"folder", ".env"}
    assert os.listdir(project.path / "folder") == ["f"]
    assert (project.path / "../outside").exists()


@pytest.mark.parametrize(
    ("path", "to", "reason"),
    [
        ("a", "b", "already exists"),
        ("a", "dangling", "already exists"),
        ("a", "src", "such as 'src/a'"),
        ("a", "new/", "such as 'new/a'"),
        ("src", "src/inner", "lies inside"),
        ("missing", "c", "does not exist"),
        (".", "c", "the shared folder itself"),
        ("a", "b/c", "Cannot move"),
        ("a", ".env.local", "not_allowed"),
        ("a", "../outside", "not_allowed"),
        ("deploy/.env", "c", "not_allowed"),
        ("deploy", "c", "has a hidden file in it"),
        ("src", "secret", "which is hidden"),
    ],
)
async def test_a_move_that_would_overwrite_or_touch_a_hidden_file_changes_nothing(project, picture, path, to, reason):
    project.hidden = ["/secret/*.py"]
    project.put({"a": "a", "b": "b", "src/m.py": "", "deploy/.env": ""})
    (project.path / "dangling").symlink_to("nowhere")
    before = picture(project.path)
    assert reason in await project.refusal("move_file", path=path, to=to)
    assert picture(project.path) == before
    assert not project.changed


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        ("deploy", "has a hidden file in it"),
        ("vendored", "has a hidden file in it"),
        ("deploy/.env", "not_allowed"),
        ("deploy/..", "the shared folder itself"),
        ("../outside", "not_allowed"),
        ("data", "cannot be saved for undo"),
        ("run", "cannot be saved for undo"),
    ],
)
async def test_what_is_hidden_or_cannot_be_saved_is_not_deleted(project, path, reason):
    project.put({"deploy/.env": "", "vendored/.git/HEAD": "", "data/a": "", "data/huge": "", "run/a": ""})
    os.truncate(project.path / "data/huge", 200_000_000)
    os.mkfifo(project.path / "run/pipe")
    before = sorted(project.path.rglob("*"))
    assert reason in await project.refusal("delete_file", path=path)
    assert sorted(project.path.rglob("*")) == before


async def test_renaming_a_module_and_a_function_and_deleting_a_folder_takes_nine_calls(project):
    uses = "make_str(1)\n" * 4
    project.commit(
        {
            "pkg/utils.py": "def make_str(x):\n    return make_str(make_str(x))\n",
            "pkg/__init__.py": "from .utils import make_str\n" + uses,
            "pkg/core.py": "from .utils import make_str\n" + uses,
            "pkg/cli.py": "from . import make_str\n" + uses,
            "old/deep/example.py": "",
        }
    )
    await project.call("search_files", pattern="make_str|utils")
    await project.call("move_file", path="pkg/utils.py", to="pkg/text.py")
    for name in ("__init__", "core"):
        await project.call("edit_file", path=f"pkg/{name}.py", old=".utils", new=".text")
    for name in ("text", "__init__", "core", "cli"):
        await project.call("edit_file", path=f"pkg/{name}.py", old="make_str", new="to_text", all=True)
    await project.call("delete_file", path="old")
    assert project.git("grep", "--untracked", "-hoE", "to_text|make_str|utils").split() == ["to_text"] * 18
    assert sorted(os.listdir(project.path)) == [".git", "pkg"]
