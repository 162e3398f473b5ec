"""Projects that share one cache, so that the self-test runs once for all of them."""

import shutil
import site
import subprocess
import sys

import pytest

from locum.bridge.system.cache import Cache
from locum.server.sandbox.shell import Shell
from locum.server.settings import SandboxSettings, Settings


@pytest.fixture(scope="session")
def passed_self_test(tmp_path_factory):
    return tmp_path_factory.mktemp("sandbox-facts")


@pytest.fixture
def project(project, passed_self_test):
    (project.state / "cache").mkdir(parents=True)
    (project.state / "cache/facts").symlink_to(passed_self_test)
    return project


@pytest.fixture
def new_shell(project):
    def make(**settings):
        settings = Settings.model_construct(state_dir=project.state, cache_dir=project.state / "cache", **settings)
        return Shell(settings, project.env, Cache(settings.cache_dir))

    return make


@pytest.fixture
def python_project(project):
    """A package that is installed as editable, in a virtual environment that borrows this one's pytest."""
    project.commit({"src/greeting.py": "WORD = 'hello'\n", ".gitignore": ".venv\n"})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", project.path / ".venv"], check=True)
    [packages] = project.path.glob(".venv/lib/*/site-packages")
    (packages / "__editable__.greeting.pth").write_text(f"{project.path}/src\n{site.getsitepackages()[0]}\n")
    project.settings["sandbox"] = SandboxSettings(read=site.getsitepackages())
    return project


@pytest.fixture
def replace_bwrap(tmp_path):
    """Puts a bash script in bubblewrap's place on the PATH of `env`. The script has the real one in $BWRAP."""

    def replace(env, script):
        path = tmp_path / "replaced/bwrap"
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"#!/bin/bash\nBWRAP={shutil.which('bwrap')}\n{script}\n")
        path.chmod(0o755)
        env["PATH"] = f"{path.parent}:{env['PATH']}"

    return replace
