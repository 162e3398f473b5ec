"""Each form of `base`, against git itself and in unusual repositories."""

import hashlib
import os
import random
import re
import subprocess

import pytest

pytestmark = pytest.mark.anyio

MORE = re.compile(r"\n\(Lines \d+-\d+ of \d+\. For more.* line=(\d+)\..*\)\Z")


async def whole(project, **given):
    """All the pages, joined."""
    pages = []
    line = 1
    while line:
        page = await project.call("show_changes", line=line, **given)
        more = MORE.search(page)
        pages.append(page[: more.start()] if more else page)
        line = more and int(more[1])
    return "\n".join(pages) + "\n"


def patch_of(text):
    """The patch alone, without the ids of blobs, which git has for a new file only once it is in the index."""
    _, heading, rest = f"\n{text}".partition("\ndiff --git ")
    return re.sub(r"(?m)^index .*\n", "", heading + rest).replace("@@ -0,0 +1,1 @@", "@@ -0,0 +1 @@")


def change_something(project, chance, side):
    """Each side has its own files, so that every merge is clean."""
    existing = sorted(project.path.glob(f"*/{side}*"))
    fresh = project.path / chance.choice(["src", "docs"]) / f"{side}{chance.getrandbits(24)}.txt"
    fresh.parent.mkdir(exist_ok=True)
    action = chance.choice(["add", "edit", "edit", "rename", "delete"]) if len(existing) > 2 else "add"
    if action == "add":
        fresh.write_text("".join(f"{chance.random()}\n" for _ in range(chance.choice([1, 30, 700]))))
    elif action == "edit":
        path = chance.choice(existing)
        lines = path.read_text().splitlines(keepends=True)
        lines[chance.randrange(len(lines))] = f"-- {chance.random()}\n++ {chance.random()}\n"
        path.write_text("".join(lines))
    elif action == "rename":
        chance.choice(existing).rename(fresh)
        project.git("add", "-A")
    else:
        chance.choice(existing).unlink()


def grow_history(project, chance):
    def commit_on(branch):
        project.git("checkout", "-q", branch)
        for _ in range(3):
            change_something(project, chance, branch)
        project.commit({"log-" + branch: f"{chance.random()}\n"})

    project.git("init", "-qb", "main")
    project.commit({"first": "1\n"})
    commit_on("main")
    project.git("branch", "topic")
    for branch in chance.choices(["main", "topic"], k=3):
        commit_on(branch)
    commit_on("main")
    commit_on("topic")
    project.git("merge", "-q", "--no-edit", "main")
    commit_on("main")
    commit_on("topic")
    for step in range(8):
        change_something(project, chance, "topic")
        if step == 3:
            project.git("add", "-A")


@pytest.mark.parametrize("seed", range(4))
async def test_every_form_of_base_gives_gits_own_patch_and_counts(project, seed):
    grow_history(project, random.Random(seed))
    forms = {
        "staged": ["--cached"],
        "": ["HEAD"],
        "main": ["--merge-base", "main"],
        "HEAD~2": ["HEAD~2"],
        "main..topic": ["main..topic"],
        "main...": ["main...HEAD"],
        "HEAD^!": ["HEAD^!"],
        "HEAD~1^!": ["HEAD~2", "HEAD~1"],
    }
    ours = {(base, path): await whole(project, base=base, path=path) for base in forms for path in ("", "src")}
    project.git("add", "--intent-to-add", "--ignore-removal", ".")
    for (base, path), text in ours.items():
        arguments = [*forms[base], "--", path or "."]
        assert patch_of(text) == patch_of(project.git("diff", *arguments)), (base, path)
        counts = re.findall(r"(?m)^(\d+)\t(\d+)\t", project.git("diff", "--numstat", *arguments))
        assert re.findall(r"(?m)^  [AMDR] .* \+(\d+) -(\d+)$", text) == counts, (base, path)


@pytest.fixture
def branched(project):
    """`topic` has one commit, and `main` has moved on since."""
    project.git("init", "-qb", "main")
    project.commit({"a.py": "1\n"})
    project.git("branch", "topic")
    project.commit({"colleague.py": "theirs\n"})
    project.git("checkout", "-q", "topic")
    project.put({"a.py": "2\n"})
    project.git("commit", "-qam", "Count to two\n\nOne was too few.")
    return project


async def test_a_branch_shows_only_its_own_work_after_main_has_moved(branched):
    diff = await branched.call("show_changes", base="main")
    assert "Test: Count to two\n      One was too few.\n1 file, +1 -1:\n  M a.py +1 -1\n" in diff
    assert "colleague" not in diff


async def test_a_clean_branch_says_how_to_see_its_commits(branched):
    assert '1 commit ahead of main. show_changes(base="main")' in await branched.call("show_changes")


async def test_the_lead_follows_a_new_commit(branched):
    await branched.call("show_changes")
    branched.commit({"b.py": "1\n"})
    assert "2 commits ahead" in await branched.call("show_changes")


async def test_a_local_main_that_is_behind_its_remote_is_pointed_out(branched):
    branched.git("update-ref", "refs/remotes/origin/main", "HEAD")
    branched.commit({"b.py": "1\n"})
    assert "already in origin/main" in await branched.call("show_changes", base="main")


async def test_two_dots_warn_that_the_other_sides_work_appears_undone(branched):
    assert "appear undone" in await branched.call("show_changes", base="main..topic")


async def test_a_detached_head_is_compared_like_a_branch(branched):
    branched.git("checkout", "-q", "--detach")
    diff = await branched.call("show_changes", base="main")
    assert "detached HEAD" in diff
    assert "-1\n+2" in diff


async def test_a_linked_working_tree_knows_its_own_branch(branched):
    branched.git("worktree", "add", "-qb", "fix", "other")
    branched.cwd = "other"
    assert "on branch fix: staged" in await branched.call("show_changes")


async def test_a_missing_main_is_answered_with_the_branches_that_exist(branched):
    branched.git("branch", "-m", "main", "stable")
    assert "stable" in await branched.refusal("show_changes", base="main")


async def test_the_first_commit_is_compared_with_nothing(branched):
    assert "A a.py +1 -0" in await branched.call("show_changes", base="HEAD~1^!")


async def test_before_the_first_commit_a_base_is_refused_with_the_way_on(project):
    project.git("init", "-q")
    assert "no commit yet" in await project.refusal("show_changes", base="main")


@pytest.mark.parametrize("base", ["origin/main", "HEAD^!", "HEAD~1"])
async def test_a_shallow_clone_says_what_it_lacks(branched, base):
    branched.git("clone", "-q", "--depth=1", "--no-single-branch", f"file://{branched.path}", "clone")
    branched.cwd = "clone"
    assert "--unshallow" in await branched.refusal("show_changes", base=base)


async def test_a_conflict_is_named_among_the_staged_changes(branched):
    branched.commit({"a.py": "3\n"})
    with pytest.raises(subprocess.CalledProcessError):
        branched.git("revert", "HEAD~1")
    assert "a.py: has an unresolved conflict" in await branched.call("show_changes", base="staged")


@pytest.mark.parametrize("base", ["", "staged", "HEAD~1", "HEAD^!", "HEAD~1..HEAD", "HEAD~1...HEAD"])
async def test_no_form_of_base_shows_hidden_content(project, base):
    names = [".npmrc", "private/notes"]
    project.commit(dict.fromkeys(names, "secret 1\n") | {".aiignore": "private/\n"})
    project.commit(dict.fromkeys(names, "secret 2\n"))
    project.put(dict.fromkeys(names, "secret 3\n"))
    project.git("add", "-A")
    diff = await project.call("show_changes", base=base)
    assert "  .npmrc: changed, but hidden\n  private/notes: changed, but hidden" in diff
    assert "secret" not in diff


async def test_a_path_does_not_show_the_far_end_of_a_hidden_rename(project):
    project.commit({"notes": "secret\n"})
    project.git("mv", "notes", ".netrc")
    project.commit({})
    assert "secret" not in await project.call("show_changes", base="HEAD^!", path="notes")


@pytest.mark.parametrize("path", ["--output=made", ":(top)a.py", "*.py"])
async def test_a_path_is_only_ever_a_name(branched, path):
    assert "no such path" in await branched.call("show_changes", base="main", path=path)


@pytest.fixture
def with_submodule(project):
    project.put({"lib/a": "1\n", "lib/old": "same\n", "lib/.env": "1\n"})
    for command in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Start the library"]):
        project.git("-C", "lib", *command)
    project.commit({})
    project.put({"lib/a": "2\n", "lib/.env": "secret\n"})
    project.git("-C", "lib", "mv", "old", "new")
    return project


async def test_edits_inside_a_submodule_are_shown_through_the_same_check(with_submodule):
    diff = await with_submodule.call("show_changes")
    assert "  M lib/a +1 -1\n  R lib/old -> lib/new +0 -0" in diff
    assert "lib/.env: changed, but hidden" in diff


async def test_a_path_in_a_submodule_has_the_submodules_history(with_submodule):
    assert "Start the library" in await with_submodule.call("show_history", path="lib/a")


@pytest.fixture
def filtered(project):
    project.git("init", "-q")
    project.git("config", "filter.crypt.clean", "tr a-z A-Z")
    project.commit({".gitattributes": "*.txt filter=crypt\n", "a.txt": "plain\n"})
    return project


async def test_a_filtered_file_that_was_only_touched_is_not_shown_as_rewritten(filtered):
    os.utime(filtered.path / "a.txt", (1, 1))
    diff = await filtered.call("show_changes")
    assert "a.txt: perhaps only touched" in diff
    assert "diff --git" not in diff


async def test_a_filtered_file_of_another_size_is_named_as_changed(filtered):
    os.utime(filtered.path / "a.txt", (1, 1))
    filtered.git("add", "a.txt")
    filtered.put({"a.txt": "much longer\n"})
    assert "a.txt: changed, but behind the filter 'crypt'" in await filtered.call("show_changes")


async def test_the_lines_of_a_filtered_file_are_not_traced(filtered):
    assert "behind a git filter" in await filtered.refusal("show_history", path="a.txt", line=1)


@pytest.mark.parametrize(("content", "is_named"), [("large", False), ("LARGE", True)])
async def test_a_file_in_lfs_is_judged_by_its_digest(project, content, is_named):
    digest = hashlib.sha256(b"large").hexdigest()
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{digest}\nsize 5\n"
    project.commit({".gitattributes": "*.bin filter=lfs\n", "a.bin": pointer})
    project.git("config", "filter.lfs.clean", "false")
    project.put({"a.bin": content})
    assert ("a.bin" in await project.call("show_changes")) == is_named


@pytest.mark.parametrize("revision", ["topic", "topic~0", "@", "HEAD@{0}", "HEAD^{/Count}"])
async def test_one_commit_can_be_named_in_any_of_gits_ways(branched, revision):
    assert "M a.py +1 -1" in await branched.call("show_changes", base=f"{revision}^!")


@pytest.mark.parametrize("form", ["{}", "{}^!", "{}..HEAD", "HEAD..{}", "HEAD...{}"])
@pytest.mark.parametrize("text", ["--output=made", "--all", "HEAD:a.py", "a", "HEAD^{tree}"])
async def test_only_a_commit_is_taken_in_any_form_of_base(branched, form, text):
    branched.put({"a": "A file, and no commit.\n"})
    assert "is not a commit" in await branched.refusal("show_changes", base=form.format(text))
