"""What a project's own files hide, and that no agent's edit of them shows it again."""

import json
import os
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from locum.bridge.errors import LocumError
from locum.server.folder.paths import Folder

pytestmark = pytest.mark.anyio

CONFIGURATION = [
    *("prod.env", ".dev.vars", "terraform.tfvars", ".streamlit/secrets.toml", "service-account.json"),
    *(".kube/config", "AuthKey.p8", "app/local_settings.py", "api_token.txt", "secrets/db"),
]


def denying(*rules):
    return json.dumps({"env": {"KEY": "made-up-key"}, "permissions": {"allow": ["Read(a.py)"], "deny": rules}})


def is_readable(folder, name):
    """Opening a file and listing it must agree."""
    try:
        folder.resolve(name)
    except LocumError as error:
        assert error.kind == "not_allowed"
        assert not folder.shows(name)
        return False
    assert folder.shows(name)
    return True


@pytest.mark.parametrize("in_git", [True, False])
def test_ignored_configuration_is_hidden(project, in_git):
    project.put(dict.fromkeys(CONFIGURATION, "secret") | {".gitignore": "\ufeff" + "\r\n".join(CONFIGURATION)})
    if in_git:
        project.git("init", "-q")
    assert [name for name in CONFIGURATION if is_readable(project.folder, name)] == []


def test_what_is_tracked_or_no_configuration_or_a_dependency_is_readable(project):
    project.commit({"tracked.json": "", "build/Makefile": ""})
    shown = ["run.log", "node_modules/a/package.json", ".venv/pyvenv.cfg", ".env.example", "a.yaml", ".DS_Store"]
    project.put(dict.fromkeys([*shown, "build/prod.json"], ""))
    project.put({".gitignore": "*.json\n*.log\nnode_modules\n.venv\n.env*\n.DS_Store\n"})
    hidden = [name for name in [*shown, "tracked.json", "build/prod.json"] if not is_readable(project.folder, name)]
    assert hidden == ["build/prod.json"]


@pytest.mark.parametrize("ignore_file", [".git/info/exclude", "../.config/git/ignore", "app/.gitignore", "../own"])
def test_every_ignore_file_of_git_counts(project, ignore_file):
    project.git("init", "-q")
    if ignore_file == "../own":
        project.git("config", "core.excludesFile", "~/own")
    project.put({ignore_file: "*.env\n", "app/prod.env": "secret"})
    assert not is_readable(project.folder, "app/prod.env")


def test_a_working_tree_in_an_ignored_dot_folder_is_readable(project):
    project.commit({".gitignore": ".worktrees\n*.log\n", "package.json": ""})
    project.git("worktree", "add", "-q", ".worktrees/fix")
    project.put({".worktrees/fix/run.log": ""})
    project.cwd = ".worktrees/fix"
    assert is_readable(project.folder, "package.json")
    assert is_readable(project.folder, "run.log")


def test_an_agent_may_make_an_ignored_file_and_read_it_again(project):
    project.put({".gitignore": "*.json\n"})
    path = project.folder.resolve("out.json")
    path.touch()
    assert is_readable(project.folder.exempting(lambda each: each == path), "out.json")
    assert not is_readable(project.folder, "out.json")


@pytest.mark.parametrize("name", [".aiignore", ".aiexclude", ".cursorignore", "app/.geminiignore"])
def test_other_tools_ignore_files_hide_even_tracked_files(project, name):
    project.commit({name: "# Private\r\nplans/\r\n*.csv\r\n!open.csv\r\n", "app/plans/a": "", "app/b.csv": ""})
    assert not is_readable(project.folder, "app/plans/a")
    assert not is_readable(project.folder, "app/b.csv")
    assert is_readable(project.folder, "app/open.csv")


def test_an_ignore_file_cannot_show_what_another_rule_hides(project):
    project.put({".aiignore": "!.env\n!a.csv\n", ".cursorignore": "a.csv\n"})
    assert not is_readable(project.folder, ".env")
    assert not is_readable(project.folder, "a.csv")


@pytest.mark.parametrize("file", ["../.claude/settings.json", ".claude/settings.json", ".claude/settings.local.json"])
@pytest.mark.parametrize(
    "glob", ["**/vault/**", "./vault/**", "vault", "/vault/db.txt", "*.txt", "~/project/vault/*", "/{path}/vault/**"]
)
def test_a_deny_rule_hides_what_it_names(project, file, glob):
    project.put({file: denying(f"Read({glob.format(path=project.path)})", "Edit(a.py)"), "vault/db.txt": "secret"})
    assert not is_readable(project.folder, "vault/db.txt")
    assert is_readable(project.folder, "a.py")


def test_the_users_settings_are_found_where_a_variable_moved_them(project):
    project.put({"../elsewhere/settings.json": denying("Read(db.txt)")})
    project.env["CLAUDE_CONFIG_DIR"] = str(project.path.parent / "elsewhere")
    assert not is_readable(project.folder, "db.txt")


def test_a_deny_rule_holds_in_a_settings_file_with_a_slip(project):
    project.put({".claude/settings.json": denying("Read(db.txt)")[:-1]})
    assert not is_readable(project.folder, "db.txt")
    assert is_readable(project.folder, "a.py")


def test_a_link_does_not_lead_to_a_file_that_the_project_hides(project):
    project.put({".aiignore": "db.txt\n", "db.txt": "secret"})
    (project.path / "link").symlink_to("db.txt")
    with pytest.raises(LocumError, match="hidden by .aiignore"):
        project.folder.resolve("link")


def test_the_user_can_lift_each_kind_of_rule(project):
    names = ["prod.env", "plans/a", "db.txt", ".vscode/launch.json"]
    project.put(dict.fromkeys(names, "") | {".gitignore": "*.env\n.vscode\n", ".aiignore": "plans/\n"})
    project.put({".claude/settings.json": denying("Read(db.txt)")})
    project.hidden = ["!prod.env", "!plans/a", "!db.txt", "!.vscode/"]
    assert [name for name in names if not is_readable(project.folder, name)] == []


def test_a_folder_notices_the_users_own_edits_even_after_a_command(project):
    folder = project.folder
    project.put({".aiignore": "a\n"})
    folder.before_command()
    folder.after_command()
    project.put({".aiignore": "b\n"})
    assert is_readable(folder, "a")
    assert not is_readable(folder, "b")


LOOSENINGS = {
    ".gitignore": ("*.env\n", ""),
    "app/.gitignore": (None, "!prod.env\n"),
    ".aiignore": ("prod.env\n", "prod.env\n!prod.env\n"),
    "app/.cursorignore": ("prod.env\n", ""),
    ".claude/settings.json": (denying("Read(prod.env)"), "{}"),
}


@pytest.mark.parametrize("way", ["edit", "command", "command that never ends"])
@pytest.mark.parametrize("rule_file", LOOSENINGS)
def test_no_change_by_an_agent_lifts_a_rule_for_a_later_server(project, rule_file, way):
    before, after = LOOSENINGS[rule_file]
    project.put({"app/prod.env": "secret"} | ({rule_file: before} if before else {".gitignore": "*.env\n"}))
    folder = project.folder
    if way == "edit":
        folder.before_edit(project.path / rule_file)
    else:
        folder.before_command()
    project.put({rule_file: after})
    if way == "command":
        folder.after_command()
    assert not is_readable(project.folder, "app/prod.env")


def test_an_edit_of_many_files_at_once_lifts_no_rule(project):
    project.put({"a/.aiignore": "db.txt\n", "b/.aiignore": "db.txt\n", "c/.aiignore": "db.txt\n"})
    names = ["a/.aiignore", "a/code.py", "b/code.py", "b/.aiignore", "c/code.py"]
    project.folder.before_edit(*(project.path / name for name in names))
    project.put({"a/.aiignore": "", "b/.aiignore": "", "c/.aiignore": ""})
    assert [is_readable(project.folder, f"{folder}/db.txt") for folder in "abc"] == [False, False, True]


def test_a_record_that_cannot_be_read_is_an_error_and_lifts_no_rule(project):
    (project.state / "rules").mkdir(parents=True)
    (project.state / "rules/lost.json").symlink_to("nowhere")
    with pytest.raises(LocumError, match="damaged"):
        project.folder.resolve("db.txt")


def test_a_command_lifts_no_rule_in_a_tracked_folder_called_build(project):
    project.commit({".gitignore": "*.env\n", "build/Makefile": "", "build/prod.env": "secret"})
    folder = project.folder
    folder.before_command()
    project.put({"build/.gitignore": "!prod.env\n"})
    folder.after_command()
    assert not is_readable(project.folder, "build/prod.env")


def test_an_edit_of_the_configured_ignore_file_lifts_no_rule(project):
    project.commit({"ignored.txt": "*.env\n"})
    project.git("config", "core.excludesFile", "ignored.txt")
    project.folder.before_edit(project.path / "ignored.txt")
    project.put({"ignored.txt": "", "prod.env": "secret"})
    assert not is_readable(project.folder, "prod.env")


def test_a_new_repository_in_a_sub_folder_shows_no_credential(project):
    project.commit({".gitignore": "*.env\n", "app/prod.env": "secret"})
    project.git("init", "-q", "app")
    assert not is_readable(project.folder, "app/prod.env")


def test_an_edit_through_a_link_lifts_no_rule(project):
    project.put({"rules.txt": "db.txt\n"})
    (project.path / ".aiignore").symlink_to("rules.txt")
    project.folder.before_edit(project.path / "rules.txt")
    project.put({"rules.txt": ""})
    assert not is_readable(project.folder, "db.txt")


def test_moving_the_settings_folder_away_lifts_no_rule_and_keeps_no_key(project):
    project.put({".claude/settings.json": denying("Read(db.txt)")})
    project.folder.before_edit(project.path / ".claude")
    (project.path / ".claude").rename(project.path / "away")
    assert not is_readable(project.folder, "db.txt")
    assert "made-up-key" not in "".join(path.read_text() for path in project.state.rglob("*.json"))


def test_a_new_folder_of_ordinary_files_leaves_no_record(project):
    project.folder.before_edit(project.path / "new", project.path / "new/a.py")
    assert list(project.state.rglob("*.json")) == []


async def test_an_ordinary_edit_of_gitignore_takes_effect(project):
    project.put({".gitignore": "a.log\n", "a.log": "", "b.log": ""})
    project.folder.before_edit(project.path / ".gitignore")
    project.put({".gitignore": "b.log\n"})
    assert await project.call("search_files", glob="*.log") == "a.log"


@pytest.mark.parametrize(("name", "found"), [("app", "app/deep/db.txt"), ("docs", None)])
def test_a_folder_tells_of_a_hidden_file_beneath_it(project, name, found):
    project.put({".aiignore": "/app/deep/db.txt\n", "app/deep/db.txt": "", "docs/deep/db.txt": ""})
    assert project.folder.hidden_beneath(project.path / name) == (found and project.path / found)


def test_the_sandbox_masks_credentials_but_not_configuration_or_new_code(project):
    project.put({".gitignore": "*.json\nsecrets.py\n", ".claude/settings.json": denying("Read(db.txt)")})
    masked = [".env", "prod.env", "a/terraform.tfvars", "client_secret.json", "secrets.py", "db.txt"]
    needed = [".env.example", "config.json", "tokens.py", "tokenizer.json", ".python-version"]
    assert [name for name in masked + needed if project.folder.masks(name, is_folder=False)] == masked


TREE = [f"{folder}{name}.json" for folder in ("", "a/", "a/b/", "b/") for name in "ab"]
LINES = st.lists(st.sampled_from(["*", "*.json", "!*/", "a", "/b", "b/", "!a", "!a.json", "a/*", "!/b/", "**/b/a*"]))


@pytest.fixture(scope="module")
def repository(repository_of):
    return repository_of(TREE)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.fixed_dictionaries({".gitignore": LINES, "a/.gitignore": LINES, ".git/info/exclude": LINES}))
def test_configuration_is_hidden_exactly_where_git_ignores_it(repository, ignore_files):
    env = {"PATH": os.environ["PATH"]}
    for name, lines in ignore_files.items():
        (repository / name).write_text("\n".join(lines))
    command = ["git", "ls-files", "--others", "--exclude-standard", "*.json"]
    listed = subprocess.check_output(command, cwd=repository, env=env, text=True)
    assert set(filter(Folder.root(repository, [], [], env=env).shows, TREE)) == set(listed.split())
