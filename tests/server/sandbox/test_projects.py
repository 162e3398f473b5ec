"""Real projects' tests, and git, work in the sandbox."""

import json
import os
import tempfile
from pathlib import Path

import pytest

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


async def test_pytest_passes_with_an_editable_install_and_a_local_server(python_project):
    python_project.put({"test_greeting.py": PYTHON_TEST})
    command = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 .venv/bin/python -m pytest -q"
    assert "2 passed" in await python_project.call("run_command", command=command)


async def test_a_node_projects_tests_pass_in_the_sandbox(project):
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


@pytest.mark.skipif(not os.path.isdir("/dev/shm"), reason="only Linux has /dev/shm")
async def test_a_project_in_shared_memory_works_and_keeps_its_masks(project):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as place:
        project.path = Path(place)
        project.put({"a": "shown", ".env": "secret"})
        text = await project.call("run_command", command="cat a .env")
    assert "shown" in text
    assert "secret" not in text
