"""Drafts, undo and changes of access, as a caller uses them."""

import json
import subprocess

import pytest
from harness import delegate, fake, steps

pytestmark = pytest.mark.anyio

ORIGINAL = "one\ntwo\nthree\nfour\nfive\n"


def edit(old, new, path="a.txt"):
    return ["call", "edit_file", {"path": path, "old": old, "new": new}]


def read(path="a.txt"):
    return ["call", "read_file", {"path": path}]


@pytest.fixture(scope="module")
async def server(shared_user):
    shared_user.configure(allow="shell", agents={"fake": fake(), "open": fake(isolate=False)})
    async with shared_user.stdio() as client:
        yield client


@pytest.fixture
def folder(shared_user, request):
    """A folder of this test's own, with one file."""
    path = shared_user.project / request.node.name.partition("[")[0][5:60]
    path.mkdir(exist_ok=True)
    (path / "a.txt").write_text(ORIGINAL)
    return path


@pytest.fixture
async def drafted(server, folder):
    result = await server.ask(steps(edit("two", "TWO")), draft=True, cwd=str(folder))
    assert result.status == "done", result.text
    return result


async def apply(server, result, **arguments):
    return await server.call("apply_changes", conversation=result.conversation, **arguments)


async def test_a_draft_leaves_the_folder_alone_and_its_header_gives_the_size_and_the_next_call(drafted, folder):
    assert (folder / "a.txt").read_text() == ORIGINAL
    assert (drafted.draft, drafted.changed_files) == (True, ["a.txt"])
    assert "draft: 1 file, +1 -1, not applied" in drafted.head
    assert f'apply_changes(conversation="{drafted.conversation}")' in drafted.head


async def test_git_takes_a_drafts_diff(server, drafted, folder):
    patch = (await server.get(drafted, show="diff")).answer
    subprocess.run(["git", "apply"], input=patch.encode(), cwd=folder, check=True)
    assert (folder / "a.txt").read_text() == ORIGINAL.replace("two", "TWO")


async def test_applying_a_draft_keeps_what_the_user_typed_meanwhile(server, drafted, folder):
    (folder / "a.txt").write_text(ORIGINAL + "six\n")
    applied = await apply(server, drafted)
    assert applied.changed_files == ["a.txt"]
    assert (folder / "a.txt").read_text() == ORIGINAL.replace("two", "TWO") + "six\n"
    assert "draft: nothing to apply" in (await server.get(drafted)).head


async def test_a_clash_names_the_file_and_writes_nothing(server, drafted, folder):
    (folder / "a.txt").write_text(ORIGINAL.replace("two", "mine"))
    refused = await apply(server, drafted)
    assert refused.error == "conflict" and "a.txt" in refused.head
    assert (folder / "a.txt").read_text() == ORIGINAL.replace("two", "mine")


async def test_a_turn_in_the_folder_can_be_undone_and_the_undo_taken_back(server, folder):
    edited = await server.ask(steps(edit("two", "TWO")), access="edit", cwd=str(folder))
    assert "diff: 1 file, +1 -1" in edited.head
    await apply(server, edited, undo=True)
    assert (folder / "a.txt").read_text() == ORIGINAL
    await apply(server, edited)
    assert "TWO" in (folder / "a.txt").read_text()


async def test_a_draft_stays_on_in_later_turns(server, drafted, folder):
    later = await server.follow(drafted, steps(edit("TWO", "2")), draft=False)
    assert later.draft and (folder / "a.txt").read_text() == ORIGINAL
    assert "+2\n" in (await server.get(later, show="diff")).answer


async def test_the_list_marks_a_draft_until_it_is_applied(server, drafted):
    async def line():
        listed = await server.call("get_answer")
        return next(each for each in listed.answer.splitlines() if drafted.conversation in each)

    assert "unapplied draft" in await line()
    await apply(server, drafted)
    assert "unapplied draft" not in await line()


async def test_another_agent_reviews_a_draft_by_its_id(server, drafted):
    review = await server.ask(steps(["call", "show_changes", {}], read()), cwd=drafted.conversation)
    assert "-two\n+TWO" in review.answer
    assert review.receipt["files_read"] == ["a.txt"]
    assert f"draft: that of {drafted.conversation}" in review.head


@pytest.mark.parametrize("more", [{"access": "edit"}, {"draft": True}])
async def test_a_reviewer_cannot_change_the_draft(server, drafted, more):
    assert (await server.ask("hello", cwd=drafted.conversation, **more)).error == "not_allowed"
    review = await server.ask("hello", cwd=drafted.conversation)
    assert (await server.follow(review, "now fix it", **more)).error == "not_allowed"


async def test_applying_a_review_names_the_draft_that_was_meant(server, drafted):
    review = await server.ask("hello", cwd=drafted.conversation)
    assert f"Name {drafted.conversation} instead" in (await apply(server, review)).head


async def test_a_conversation_with_no_draft_cannot_be_a_cwd(server):
    plain = await server.ask("hello")
    assert "has no draft" in (await server.ask("hello", cwd=plain.conversation)).head


async def test_conversations_beneath_a_draft_work_in_it(server, folder):
    result = await server.ask(steps(delegate(edit("two", "TWO"), access="edit"), read()), draft=True, cwd=str(folder))
    assert "TWO" in result.answer.rpartition("status: done")[2]
    assert result.changed_files == ["a.txt"]
    assert (folder / "a.txt").read_text() == ORIGINAL


async def test_a_sub_agent_neither_makes_nor_applies_drafts(server, folder):
    applying = ["call", "apply_changes", {"conversation": "last"}]
    result = await server.ask(steps(delegate("echo", draft=True), applying), access="edit", cwd=str(folder))
    assert result.answer.count("error: not_allowed") == 2


async def test_an_agent_with_its_own_tools_is_refused_a_draft_and_its_conversation_goes_on(server, folder):
    first = await server.ask("hello", agent="open", cwd=str(folder))
    assert (await server.follow(first, "fix it", draft=True)).error == "not_allowed"
    again = await server.follow(first, "hello again")
    assert (again.status, again.draft) == ("done", None)


async def test_a_drafts_commands_run_in_the_draft(server, folder):
    command = ["call", "run_command", {"command": f"sed -i s/two/TWO/ a.txt {folder}/a.txt; cat a.txt"}]
    result = await server.ask(steps(command), draft=True, access="shell", cwd=str(folder))
    assert "TWO" in result.answer and result.changed_files == ["a.txt"]
    assert (folder / "a.txt").read_text() == ORIGINAL


@pytest.mark.parametrize("more", [{"access": "edit"}, {"draft": True}])
async def test_a_later_turn_can_fix_what_the_first_found(server, folder, more):
    review = await server.ask(steps(read()), cwd=str(folder))
    fix = await server.follow(review, steps(edit("two", "TWO")), **more)
    assert fix.changed_files == ["a.txt"]
    history = (await server.follow(review, steps("report"))).report["history"]
    assert len(history) == 3
    assert "Your access has changed" in json.dumps(history[1])


async def test_a_later_turn_can_lower_access(server, folder):
    first = await server.ask("hello", access="edit", cwd=str(folder))
    await server.follow(first, "hello", access="read")
    assert "not_allowed" in (await server.follow(first, steps(edit("two", "TWO")))).answer


async def test_a_conversation_that_began_with_no_folder_can_be_given_one(server, folder):
    first = await server.ask("hello", access="none")
    assert "three" in (await server.follow(first, steps(read()), access="read", cwd=str(folder))).answer


async def test_apply_last_refuses_while_several_drafts_wait(server, drafted, folder):
    await server.ask(steps(edit("four", "FOUR")), draft=True, cwd=str(folder))
    refused = await server.call("apply_changes", conversation="last")
    assert refused.error == "bad_input" and drafted.conversation in refused.head


async def test_with_allow_read_a_draft_is_made_and_only_the_user_applies_it(user):
    (user.project / "a.txt").write_text(ORIGINAL)
    async with user.stdio() as locum:
        assert "apply_changes" not in await locum.tools()
        assert (await locum.ask("hello", draft=True, access="shell")).error == "not_allowed"
        result = await locum.ask(steps(edit("two", "TWO")), draft=True)
        assert f"`locum apply {result.conversation}`" in result.head
        assert (await apply(locum, result)).error == "not_allowed"
    assert (user.project / "a.txt").read_text() == ORIGINAL


async def test_a_draft_lasts_across_a_restart(user):
    (user.project / "a.txt").write_text(ORIGINAL)
    async with user.stdio() as locum:
        first = await locum.ask(steps(edit("two", "TWO")), draft=True)
    async with user.stdio() as locum:
        assert "TWO" in (await locum.follow(first, steps(read()))).answer


async def test_after_a_review_last_means_the_draft_that_was_reviewed(user):
    (user.project / "a.txt").write_text(ORIGINAL)
    async with user.stdio("--allow", "edit") as locum:
        await locum.ask(steps(edit("two", "TWO")), draft=True)
        await locum.ask("hello", cwd="last")
        assert "+TWO" in (await locum.call("get_answer", conversation="last", show="diff")).answer
        assert (await locum.call("apply_changes", conversation="last")).changed_files == ["a.txt"]
        await locum.call("apply_changes", conversation="last", undo=True)
    assert (user.project / "a.txt").read_text() == ORIGINAL


async def test_a_reviewers_header_does_not_say_that_it_changed_files(server, drafted):
    assert "changed:" not in (await server.ask("hello", cwd=drafted.conversation)).head


async def test_a_draft_is_not_forgotten_while_another_agent_reads_it(user, locum):
    empty = await locum.ask("hello", draft=True)
    review = await locum.begin(steps(["think", "hm"], ["sleep", 600]), "thinking", cwd=empty.conversation)
    assert f"busy: {review.conversation}" in (await user.run("forget", empty.conversation)).stderr
    assert "another agent is reading" in (await user.run("forget", "--older-than", "0")).stderr
    await locum.stop(review)
    assert (await user.run("forget", empty.conversation)).returncode == 0


async def test_a_folder_that_was_named_with_no_access_is_all_that_a_later_turn_gets(server, folder):
    first = await server.ask("hello", access="none", cwd=str(folder))
    assert "three" in (await server.follow(first, steps(read()), access="read")).answer


async def test_a_review_cannot_begin_with_no_access_which_would_lose_its_draft(server, drafted):
    refused = await server.ask("hello", cwd=drafted.conversation, access="none")
    assert refused.error == "bad_input"


async def attached(server, name, **arguments):
    result = await server.ask(steps("report"), files=[name], **arguments)
    return result.report["blocks"][1]["text"]


@pytest.mark.parametrize("argument", ["cwd", "conversation"])
async def test_a_file_that_a_draft_has_changed_is_attached_as_the_draft_has_it(server, drafted, argument):
    assert "TWO" in await attached(server, "a.txt", **{argument: drafted.conversation})


async def test_a_file_that_only_the_draft_has_can_be_attached(server, drafted, folder):
    await server.follow(drafted, steps(["call", "write_file", {"path": "new/b.txt", "content": "drafted"}]))
    assert "drafted" in await attached(server, str(folder / "new/b.txt"), cwd=drafted.conversation)


async def test_a_file_that_the_draft_has_not_changed_is_attached_as_the_folder_has_it_now(server, drafted, folder):
    (folder / "plan.txt").write_text("written since")
    assert "written since" in await attached(server, "plan.txt", conversation=drafted.conversation)


async def test_a_file_that_the_draft_has_deleted_is_not_attached(server, drafted):
    await server.follow(drafted, steps(["call", "delete_file", {"path": "a.txt"}]))
    refused = await server.ask("hello", cwd=drafted.conversation, files=["a.txt"])
    assert refused.error == "bad_input"
    assert "draft" in refused.head
