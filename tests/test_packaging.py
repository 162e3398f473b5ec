"""What a user installs: the wheel is whole, and a copy outside the checkout does the main job."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from locum.server.audit.mock_model.script import call

CHECKOUT = Path(__file__).parent.parent
UV = [sys.executable, "-m", "uv", "--quiet"]
LEFTOVERS = shutil.ignore_patterns(".git", ".venv", ".*_cache", "__pycache__", "*.egg-info", "build", "dist")
MISUSE = """
from locum import Locum

async def main() -> None:
    async with Locum.open() as locum:
        result = await locum.ask(42)
        print(result.txet)
"""


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The checkout as it is now, committed to a new repository: a build leaves files where it runs."""
    copy = shutil.copytree(CHECKOUT, tmp_path_factory.mktemp("source") / "locum", symlinks=True, ignore=LEFTOVERS)
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Everything"]):
        subprocess.run([*git, *arguments], cwd=copy, env={"PATH": os.environ["PATH"]}, check=True)
    return copy


@pytest.fixture(scope="module")
def wheel(repository):
    subprocess.run([*UV, "build", "--python", sys.executable], cwd=repository, check=True)
    [built] = (repository / "dist").glob("*.whl")
    return built


@pytest.fixture(params=["wheel", "git URL"])
def installed(request, repository, tmp_path):
    """The `locum` program, as `uv tool install` leaves it."""
    source = request.getfixturevalue("wheel") if request.param == "wheel" else f"git+{repository.as_uri()}"
    places = {"UV_TOOL_DIR": str(tmp_path / "tools"), "UV_TOOL_BIN_DIR": str(tmp_path / "bin")}
    flags = ["--python", sys.executable, "--constraints", repository / "requirements.lock"]
    subprocess.run([*UV, "tool", "install", *flags, source], cwd=tmp_path, env=os.environ | places, check=True)
    return tmp_path / "bin/locum"


@pytest.fixture(scope="module")
def type_check(wheel, repository, tmp_path_factory):
    """Runs `mypy --strict` on a program, in a folder outside the checkout, with only the wheel installed."""
    folder = tmp_path_factory.mktemp("typing")
    python = folder / "venv/bin/python"
    subprocess.run([*UV, "venv", "--python", sys.executable, "venv"], cwd=folder, check=True)
    flags = ["--python", python, "--constraints", repository / "requirements.lock"]
    subprocess.run([*UV, "pip", "install", *flags, wheel], cwd=folder, check=True)

    def check(program):
        (folder / "program.py").write_text(program)
        mypy = [sys.executable, "-m", "mypy", "--strict", "--config-file=", "--python-executable", python]
        return subprocess.run([*mypy, "program.py"], cwd=folder, env={}, capture_output=True, text=True, check=False)

    return check


def test_the_python_example_passes_strict_type_checks_against_the_wheel(type_check):
    done = type_check((CHECKOUT / "examples/python_api.py").read_text())
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_misuse_of_the_python_api_fails_the_type_check(type_check):
    done = type_check(MISUSE)
    assert done.returncode == 1, done.stdout + done.stderr
    assert "[arg-type]" in done.stdout
    assert 'has no attribute "txet"' in done.stdout


def test_the_wheel_holds_every_source_and_data_file_and_no_other(repository, wheel):
    files = [path for top in ("bridge", "server", "styles") for path in (repository / top).rglob("*") if path.is_file()]
    with zipfile.ZipFile(wheel) as archive:
        shipped = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert {"locum/server/__main__.py", "locum/styles/codex.json"} < shipped
    assert shipped == {f"locum/{path.relative_to(repository)}".replace("server/public/", "") for path in files}


@pytest.mark.real
@pytest.mark.anyio
async def test_an_installed_copy_has_a_real_agent_search_the_project(user, own, installed, tmp_path):
    own("codex", canaries=False)
    (user.project / "note.txt").write_text("Deliveries come on Thursdays.")
    prompt = call("locum:search_files", pattern="Deliveries")
    user.command = [str(installed)]
    asked = await user.run("ask", prompt)
    assert "note.txt:1: Deliveries come on Thursdays." in asked.stdout, asked.stderr

    # A client is given the Python of the installed copy, which must find all that it needs there.
    user.command = (await user.json("connect", "claude", "--print"))["command"][:-1]
    assert Path(user.command[0]).is_relative_to(tmp_path / "tools")
    async with user.stdio() as locum:
        served = await locum.ask(prompt, wait=120)
    assert "note.txt:1: Deliveries come on Thursdays." in served.answer, served.text
