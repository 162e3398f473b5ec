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
