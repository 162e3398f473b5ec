"""The search_files tool."""

import os
import sys

import pytest

from locum.bridge.errors import LocumError

pytestmark = pytest.mark.anyio

TREE = ["a.py", "b.md", ".github/ci.yml", "src/a.py", "src/deep/c.ts", "app/[id].tsx", "app/i.tsx"]


async def found(project, **given):
    """The files listed, which must be those in which a search finds the word that all of them hold."""
    listed = (await project.call("search_files", **given)).splitlines()
    matched = await project.call("search_files", pattern="word", **given)
    if listed[0].startswith("No files match"):
        assert matched.startswith("No matches")
        return []
    assert matched.splitlines() == [f"{name}:1: word" for name in sorted(listed)]
    return listed


@pytest.mark.parametrize(
    ("glob", "names"),
    [
        ("", ["a.py", "b.md", ".github/ci.yml", "app/[id].tsx", "app/i.tsx", "src/a.py", "src/deep/c.ts"]),
        ("*.py", ["a.py", "src/a.py"]),
        ("./*.py", ["a.py"]),
        ("a.py", ["a.py", "src/a.py"]),
        ("**/*.{md,ts}", ["b.md", "src/deep/c.ts"]),
        ("{src/*.py,app/i*}", ["app/i.tsx", "src/a.py"]),
        ("{src/*.py,*.yml}", [".github/ci.yml", "src/a.py"]),
        ("src/*", ["src/a.py"]),
        ("src", ["src/a.py", "src/deep/c.ts"]),
        ("{src/deep,.github}", [".github/ci.yml", "src/deep/c.ts"]),
        ("s*/", ["src/a.py", "src/deep/c.ts"]),
        ("app/[id].tsx", ["app/[id].tsx"]),
        ("!{src,app,*.py}", ["b.md", ".github/ci.yml"]),
        ("[z-a", []),
        ("--help", []),
    ],
)
async def test_a_glob_picks_files_with_the_shallow_ones_first(project, glob, names):
    project.put(dict.fromkeys(TREE, "word\n"))
    assert await found(project, glob=glob) == names


async def test_a_glob_may_be_absolute(project):
    project.put(dict.fromkeys(TREE, "word\n"))
    assert await found(project, glob=f"{project.path}/*.py") == ["a.py"]


@pytest.mark.parametrize("glob", ["../*", "{parent}/*", "src/../../*"])
async def test_a_glob_may_not_lead_outside(project, glob):
    project.put(dict.fromkeys(TREE, "word\n"))
    assert "not_allowed" in await project.refusal("search_files", glob=glob.format(parent=project.path.parent))


@pytest.mark.parametrize("in_git", [True, False])
async def test_gitignore_holds_against_a_wildcard_and_from_above_the_folder(project, in_git):
    project.put(dict.fromkeys(["src/a.py", "src/made.py", "src/x.log", "src/keep.log", "src/out/b.py"], "word\n"))
    project.put({".gitignore": "\ufeff*.log\r\n!keep.log\r\n/src/made.py\r\nout/\r\n"})
    if in_git:
        project.git("init", "-q")
        project.put({"../.gitignore": "*\n"})
    project.cwd = "src"
    assert await found(project, glob="**/*") == ["a.py", "keep.log"]
    assert await found(project, glob="*.py") == ["a.py"]


async def test_nothing_hidden_linked_or_special_is_found(project):
    secrets = [".env", ".git/config", "src/ID_RSA", "state/db", "vault/a", "../outside/a", "a\n.env/b"]
    project.put(dict.fromkeys([*secrets, ".env.example"], "word\n"))
    project.hidden = ["vault/"]
    (project.path / "link").symlink_to(".env")
    (project.path / "out").symlink_to("../outside")
    os.mkfifo(project.path / "pipe")
    assert await found(project) == [".env.example"]
    for glob in (".env", "vault", "vault/a", "link", "out", "out/*", ".git/**", "pipe"):
        assert await found(project, glob=glob) == []


async def test_matches_in_hidden_files_leave_no_trace(project):
    without = await project.call("search_files", pattern="word")
    project.put({".env": "word\n" * 50_000})
    assert await project.call("search_files", pattern="word") == without


async def test_a_long_result_is_cut_and_says_how_to_narrow_it(project):
    project.put({f"folder/file-{number:04}.txt": "word\n" for number in range(1000)})
    assert "More files match. Narrow" in await project.call("search_files")
    assert "More lines match. Narrow" in await project.call("search_files", pattern="word")


async def test_lines_are_found_however_the_file_was_saved_but_not_in_binary_files(project):
    project.put({"[a]": b"\xef\xbb\xbf-x\r\n", "b": "-x\n".encode("utf-16"), "c": b"\0\n-x", "d": b"\xff\n-x"})
    assert await project.call("search_files", pattern="^-x$") == "./[a]:1: -x\nb:1: -x\nd:2: -x"
    assert await project.call("search_files", pattern="-x", glob="d") == "d:2: -x"


@pytest.mark.skipif(sys.platform == "darwin", reason="APFS takes only UTF-8 names")
async def test_a_name_that_is_not_utf8_is_shown_with_a_mark(project):
    project.put({"caf\udce9": "word\n"})
    assert await found(project) == ["caf\ufffd"]


async def test_a_pattern_that_invites_backtracking_does_not_hang(project):
    project.put({"a": "a" * 100_000 + "!\n"})
    assert "No matches" in await project.call("search_files", pattern="^(a+)+$")


async def test_a_glob_that_invites_backtracking_does_not_hang(project):
    project.put({"a" * 200: ""})
    assert "No files" in await project.call("search_files", glob="*a" * 50 + "*b")


async def test_a_glob_with_too_many_alternatives_is_refused(project):
    assert "alternatives" in await project.refusal("search_files", glob="{a,b}" * 100)


@pytest.mark.parametrize("pattern", ["call(", "(?=a)", "a\nb", "((a{999}){999}){999}", "(" * 9000], ids=range(5))
async def test_a_bad_pattern_is_explained(project, pattern):
    assert "bad_input: Cannot search" in await project.refusal("search_files", pattern=pattern)


async def test_what_ripgrep_says_of_a_bad_pattern_is_kept_apart_from_the_advice(project):
    with pytest.raises(LocumError) as caught:
        await project.call("search_files", pattern="call(")
    assert "unclosed group" in caught.value.output
    assert "unclosed group" not in caught.value.cause
    assert caught.value.advice.startswith("`pattern` is a regular expression")


async def test_the_users_ripgrep_settings_change_nothing(project):
    project.put({"a": "word\n", "../rgrc": "--invert-match\n--glob=!a\n"})
    project.env["RIPGREP_CONFIG_PATH"] = str(project.path.parent / "rgrc")
    assert await found(project) == ["a"]


async def test_context_comes_in_groups_as_grep_gives_it(project):
    project.put({"a": "1\nword\n3\n4\n5\nword\n", ".env": "secret\nword\n"})
    lines = await project.call("search_files", pattern="word", context=1)
    assert lines == "a-1- 1\na:2: word\na-3- 3\n--\na-5- 5\na:6: word"


async def test_a_tracked_file_is_found_although_gitignore_matches_it(project):
    project.commit({"out/kept": "word\n", "out/.env": "word\n"})
    (project.path / "out/link").symlink_to(".env")
    project.commit({})
    project.put({".gitignore": "out\n", "out/made": "word\n"})
    assert await found(project, glob="!.gitignore") == ["out/kept"]


@pytest.mark.parametrize(
    "glob", ["node_modules/left/index.js", "node_modules", "node_modules/**/*.js", "*/left/*", "**/node_modules/**"]
)
async def test_a_glob_that_names_an_ignored_path_searches_it(project, glob):
    project.commit({".gitignore": "node_modules/\n"})
    project.put({"node_modules/left/index.js": "word\n", "node_modules/left/.env": "word\n"})
    assert await found(project, glob=glob) == ["node_modules/left/index.js"]


@pytest.mark.parametrize("glob", ["prod.env", ".kube", ".kube/*", "plans", "**"])
async def test_naming_a_file_that_the_project_hides_does_not_find_it(project, glob):
    project.put({".gitignore": "*.env\n.kube\n", ".aiignore": "plans\n"})
    project.put(dict.fromkeys(["prod.env", ".kube/config", "plans/a"], "word\n"))
    assert "No matches" in await project.call("search_files", glob=glob, pattern="word", context=2)


@pytest.mark.parametrize("ignored", ["*\n", "*\n!*/\n"])
async def test_a_repository_of_dotfiles_in_the_home_does_not_empty_a_project(project, ignored):
    project.git("init", "-q", "..")
    project.put({"../.gitignore": ignored, "package.json": "word\n"})
    assert await found(project) == ["package.json"]
    assert not project.folder.is_repository
