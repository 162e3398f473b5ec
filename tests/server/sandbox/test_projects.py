"""Real projects' tests, and git, work in the sandbox."""

import json
import shutil
import site
import subprocess
import sys

import pytest

from locum.server.folder.paths import enter
from locum.server.settings import SandboxSettings

pytestmark = pytest.mark.anyio

PYTHON_TEST = """
import http.server, multiprocessing, threading, urllib.request
import greeting

def test_a_local_server_answers():
    server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    assert urllib.request.urlopen(f"http://localhost:{server.server_port}").status == 200

def test_a_process_pool_works(tmp_path):
    with multiprocessing.Pool(1) as pool:
        assert pool.map(len, [greeting.WORD]) == [5]
"""
NODE_TEST = """
const server = require("http").createServer((_, reply) => reply.end("served"));
server.listen(0, "127.0.0.1", async () => {
    console.log(await (await fetch(`http://127.0.0.1:${server.address().port}`)).text());
    process.exit(0);
});
"""


@pytest.fixture
def python_project(project):
    """A package that is installed as editable, in a virtual environment that borrows this one's pytest."""
    project.commit({"src/greeting.py": "WORD = 'hello'", "test_greeting.py": PYTHON_TEST, ".gitignore": ".venv\n"})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", project.path / ".venv"], check=True)
    [packages] = project.path.glob(".venv/lib/*/site-packages")
    (packages / "__editable__.greeting.pth").write_text(f"{project.path}/src\n{site.getsitepackages()[0]}\n")
    project.env["PATH"] = "/usr/bin:/bin"
    project.settings["sandbox"] = SandboxSettings(read=site.getsitepackages())
    return project


def draft_of(project, name="draft"):
    copy = project.state / "changes" / name
    shutil.copytree(project.path, copy, symlinks=True, ignore=shutil.ignore_patterns(".git"))
    return project.folder.copy_at(copy)


async def output(shell, folder, command):
    return (await shell.run(command, folder, conversation="c1", seconds=60)).output


async def test_pytest_passes_with_an_editable_install_and_a_local_server(python_project):
    command = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 .venv/bin/python -m pytest -q"
    assert "2 passed" in await python_project.call("run_command", command=command)


async def test_npm_test_passes(project):
    project.put({"package.json": json.dumps({"scripts": {"test": "node test.js"}}), "test.js": NODE_TEST})
    assert await project.call("run_command", command="npm test --silent") == "Exit status 0.\nserved"


async def test_make_builds_and_runs_a_program(project):
    source = '#include <stdio.h>\nint main(void) { puts("built"); }\n'
    project.put({"main.c": source, "Makefile": "test: main\n\t./main\n"})
    assert await project.call("run_command", command="make -s test") == "Exit status 0.\nbuilt"


@pytest.mark.parametrize("cwd", [".", "app", "linked"])
async def test_git_shows_the_log_and_only_real_changes(project, cwd):
    project.commit({"app/a.txt": "a", "other.txt": "b", "test.pem": "tracked", ".gitignore": ".env\nlinked\n"})
    project.git("worktree", "add", "-q", "linked")
    project.put({"app/a.txt": "changed", "linked/app/a.txt": "changed", ".env": "masked"})
    project.cwd = cwd
    text = await project.call("run_command", command="git log --format=%s; git diff --name-only; git status -s | wc -l")
    assert text == "Exit status 0.\nAdd files\napp/a.txt\n1"


async def test_git_works_in_a_submodule(project):
    project.commit({"a.txt": "a"})
    project.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(project.path), "lib")
    project.cwd = "lib"
    assert await project.call("run_command", command="git log --format=%s") == "Exit status 0.\nAdd files"


async def test_git_keeps_the_users_name_and_ignore_file(project):
    project.commit({"a.txt": "a"})
    project.put({"../.gitconfig": "[user]\nname = Test\n", "../.config/git/ignore": "*.swp\n", "a.swp": ""})
    assert await project.call("run_command", command="git config user.name; git status -s") == "Exit status 0.\nTest"


async def test_a_draft_runs_its_own_code_at_the_originals_path_even_with_the_sandbox_off(python_project, new_shell):
    draft = draft_of(python_project)
    (draft.path / "src/greeting.py").write_text("WORD = 'draft'")
    command = "pwd; .venv/bin/python -Bc 'import greeting; print(greeting.WORD)'; git diff --name-only"
    shown = await output(new_shell(sandbox=SandboxSettings(enabled=False)), draft, command)
    assert shown == f"{python_project.path}\ndraft\nsrc/greeting.py"


async def test_a_drafts_command_writes_only_to_the_draft(project, new_shell):
    project.commit({"a.txt": "a"})
    draft = draft_of(project)
    await output(new_shell(), draft, f"echo changed > {project.path}/a.txt; touch .git/new")
    assert (draft.path / "a.txt").read_text() == "changed\n"
    assert (project.path / "a.txt").read_text() == "a"
    assert not (project.path / ".git/new").exists()


async def test_a_drafts_secret_is_masked_and_its_own_path_is_not_visible(project, new_shell):
    project.put({".env": "made-up-secret"})
    draft = draft_of(project)
    shown = await output(new_shell(), draft, f"cat .env {draft.path}/.env")
    assert shown.count("cat: ") == 2


async def test_mounting_git_in_a_draft_is_not_taken_for_a_new_repository(project, new_shell):
    project.commit({"a.txt": "a"})
    outcome = await new_shell().run("true", draft_of(project), conversation="c1", seconds=60)
    assert not outcome.new_repositories


async def test_a_subfolder_of_a_draft_sees_the_rest_of_the_draft_read_only(project, new_shell):
    project.commit({"app/a.txt": "a", "lib.txt": "original"})
    draft = draft_of(project)
    (draft.path / "lib.txt").write_text("draft\n")
    command = "rm ../lib.txt 2> /dev/null; cat ../lib.txt; git diff --name-only"
    assert await output(new_shell(), enter([draft], "app"), command) == "draft\nlib.txt"
