"""`locum ask --draft`, `diff`, `apply`, `undo` and `forget`."""

import json

import pytest
from harness import fake, steps

pytestmark = pytest.mark.anyio

EDIT = steps(["call", "edit_file", {"path": "a.txt", "old": "old", "new": "new"}])


@pytest.fixture
def file(user):
    (user.project / "a.txt").write_bytes(b"old\r\n")
    return user.project / "a.txt"


@pytest.fixture
async def draft(user, file):
    return (await user.json("ask", "--draft", EDIT))["conversation"]


async def test_a_draft_is_shown_applied_and_undone_with_no_allow_and_from_any_folder(user, file, draft, tmp_path):
    assert "-old\r\n+new\r\n" in (await user.run("diff", draft, cwd=tmp_path)).stdout
    assert "applied: 1 file, +1 -1" in (await user.run("apply", "last")).stdout
    assert file.read_bytes() == b"new\r\n"
    assert (await user.run("undo", draft[:6], cwd=tmp_path)).returncode == 0
    assert file.read_bytes() == b"old\r\n"


async def test_markers_are_written_on_request_and_can_be_undone(user, file, draft):
    file.write_bytes(b"mine\r\n")
    assert "conflict" in (await user.run("apply", draft)).stderr
    assert (await user.run("apply", "--markers", draft)).returncode == 1
    assert b"<<<<<<<" in file.read_bytes()
    await user.run("undo", draft)
    assert file.read_bytes() == b"mine\r\n"


async def test_several_agents_each_get_a_draft(user, file):
    user.configure(agents={"one": fake(), "two": fake()})
    results = await user.json("ask", "-a", "one", "-a", "two", "--draft", EDIT)
    assert [each["changed_files"] for each in results] == [["a.txt"], ["a.txt"]]
    assert file.read_bytes() == b"old\r\n"
    assert "2 drafts are unapplied" in (await user.run("apply", "last")).stderr


async def test_a_draft_is_continued_and_reviewed_with_no_more_flags(user, draft):
    assert (await user.json("ask", "-c", draft, "hello"))["draft"]
    review = await user.json("ask", "--cwd", draft, steps(["call", "show_changes", {}]))
    assert "+new" in review["answer"]


async def test_forgetting_by_age_keeps_unapplied_drafts_and_recent_conversations(user, draft):
    plain = (await user.json("ask", "hello"))["conversation"]
    assert (await user.json("forget", "--older-than", "1"))["forgotten"] == []
    done = json.loads((await user.run("forget", "--older-than", "0", "--json")).stdout)
    assert done["forgotten"] == [plain]
    assert draft in done["notes"][0]


async def test_forgetting_a_draft_by_its_id_deletes_its_files(user, draft):
    assert [path for path in user.state.rglob("*") if draft in path.name]
    await user.run("forget", draft)
    assert not [path for path in user.state.rglob("*") if draft in path.name]


async def test_a_draft_outlasts_its_folder(user):
    part = user.project / "part"
    part.mkdir()
    write = steps(["call", "write_file", {"path": "new.txt", "content": "new"}])
    await user.run("ask", "--draft", "--cwd", part, write)
    part.rmdir()
    assert "Make it again" in (await user.run("apply", "last")).stderr
    part.mkdir()
    await user.run("apply", "last")
    assert (part / "new.txt").read_text() == "new"


async def test_a_draft_is_reviewed_from_any_folder(user, draft, tmp_path):
    done = await user.run("ask", "--cwd", draft, steps(["call", "show_changes", {}]), cwd=tmp_path)
    assert "+new" in done.stdout


async def test_draft_raises_an_access_of_none(user, file):
    assert (await user.json("ask", "--draft", "--access", "none", EDIT))["changed_files"] == ["a.txt"]
