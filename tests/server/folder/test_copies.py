"""The reading tools in a draft's copy of a folder."""

import shutil
from functools import partial

import pytest
from anyio import to_thread

from locum.bridge.errors import LocumError
from locum.server.folder.paths import enter
from locum.server.folder.review import changes, history
from locum.server.folder.search.ripgrep import search

pytestmark = pytest.mark.anyio


@pytest.fixture
def draft(project):
    project.commit({"src/a.py": "one\n", "src/made.log": "word\n", ".npmrc": "secret\n"})
    project.commit({".gitignore": "*.log\n*.env\n", "src/run.log": "word\n", "prod.env": "secret\n"})
    copy = project.state / "draft"
    shutil.copytree(project.path, copy, ignore=shutil.ignore_patterns(".git", ".npmrc"))
    (copy / "src/a.py").write_text("zero\none\n")
    (copy / "src/new.py").write_text("word\n")
    return project.folder.copy_at(copy)


def test_a_path_of_the_original_leads_into_the_copy(project, draft):
    assert draft.resolve(f"{project.path}/src/a.py") == draft.path / "src/a.py"


@pytest.mark.parametrize("text", ["..", "../other", "{state}/other", "prod.env", ".npmrc", ".git/config"])
def test_a_copy_reaches_nothing_else_and_never_tells_where_it_is(project, draft, text):
    with pytest.raises(LocumError) as caught:
        enter([draft], text.format(state=project.state))
    assert caught.value.kind == "not_allowed"
    assert str(draft.path) not in str(caught.value)


def test_an_edit_of_the_copys_ignore_file_lifts_nothing(draft):
    (draft.path / ".gitignore").write_text("!prod.env\n")
    assert not draft.shows("prod.env")


def test_an_edit_of_an_ignore_file_lifts_nothing_once_it_is_applied(project, draft):
    draft.before_edit(draft.path / ".gitignore")
    project.put({".gitignore": ""})
    assert not project.folder.shows("prod.env")


async def test_a_search_in_a_part_of_a_copy_follows_the_originals_repository(project, draft):
    found = await search(enter([draft], "src"), project.env, glob="", pattern="word", context=0)
    assert found == "made.log:1: word\nnew.py:1: word"


@pytest.mark.parametrize(("cwd", "prefix"), [(".", "src/"), ("src", "")])
async def test_a_base_is_compared_with_the_copy(project, draft, cwd, prefix):
    show = partial(changes.show, enter([draft], cwd), project.env, base="HEAD", path="", first=1)
    page = await to_thread.run_sync(show)
    assert f"files.\n2 files, +2 -0:\n  M {prefix}a.py +1 -0\n  A {prefix}new.py +1 -0\n" in page.text


async def test_lines_are_traced_as_the_copy_has_them(project, draft):
    blame = await to_thread.run_sync(partial(history.show, draft, project.env, path="src/a.py", line=1, count=2))
    assert "Not committed yet\n  1\tzero" in blame


async def test_a_drafts_own_patch_passes_the_hidden_check(project, draft):
    project.put({"src/a.py": "two\n", ".npmrc": "secret 2\n"})
    patch = project.git("diff").encode()
    page = await to_thread.run_sync(partial(changes.show_draft, draft, patch, path="", first=1))
    assert "-one\n+two" in page.text
    assert "secret" not in page.text
