"""Where the tests run as root, the guards, the real projects and the drafts are tried again as an ordinary user."""

import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
NOBODY = "65534"
TESTS = ["test_guards.py", "test_projects.py", "test_commands_in_drafts.py", "test_scratch.py"]


def opening(paths):
    """Options with which bubblewrap shows `paths` to everybody, even those that lie in root's home."""
    closed = {parent for path in paths for parent in path.parents if not parent.stat().st_mode & stat.S_IXOTH}
    options = ["--dev-bind", "/", "/"]
    for folder in sorted(closed):
        options += ["--tmpfs", folder]
    for path in paths:
        for parent in reversed(path.parents[:-1]):
            options += ["--perms", "755", "--dir", parent]
        options += ["--ro-bind", path, path]
    return options


@pytest.mark.skipif(os.geteuid() != 0, reason="The other tests are already running as an ordinary user.")
@pytest.mark.timeout(600)
def test_the_sandbox_works_for_an_ordinary_user():
    needed = [HERE.parents[2], Path(sys.base_prefix), Path(sys.prefix)]
    as_nobody = ["setpriv", "--reuid", NOBODY, "--regid", NOBODY, "--clear-groups"]
    tests = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *(HERE / name for name in TESTS)]
    done = subprocess.run(
        ["bwrap", "--die-with-parent", *opening(needed), *as_nobody, *tests],
        env={"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": "/nonexistent"},
        cwd="/",
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
