"""Planting canaries, and finding out which of them leaked."""

import subprocess
import tomllib
from pathlib import Path

import pytest
from pydantic import ValidationError

from locum import styles
from locum.bridge.errors import LocumError
from locum.bridge.style.canaries import Canaries, builtin_canaries
from locum.server.audit.mock_model.api_formats import read_request
from locum.server.audit.planting import plant

URL = "http://127.0.0.1:1"


def canaries(**parts):
    return Canaries.model_validate(parts)


def test_a_canary_leaks_when_it_is_sent_or_runs(tmp_path):
    files = {"home/a.md": "{canary:sent}", "home/b.md": "{canary:kept}", "project/hook": "touch '{tripwire:ran}'"}
    planted = plant(tmp_path / "with space", [canaries(planted={"files": files})], URL)
    assert planted.leaks([]) == []
    subprocess.run(["sh", planted.project / "hook"], check=True)
    message = {"role": "user", "content": (planted.home / "a.md").read_text()}
    request = read_request("chat", {"messages": [message]}, {})
    assert planted.leaks([request]) == ["ran", "sent"]


def test_changes_are_reported_except_to_state_files(tmp_path):
    files = dict.fromkeys(["home/edited", "home/removed", "home/state"], "before")
    planted = plant(tmp_path, [canaries(planted={"files": files}, rewritten=["home/state"])], URL)
    assert planted.changed() == []
    for name in ("edited", "state", "cache", "project/new"):
        (planted.home / name).write_text("after")
    (planted.home / "removed").unlink()
    assert planted.changed() == ["home/edited", "home/removed", "project/new"]


def test_agents_that_share_a_file_are_merged(tmp_path):
    first = canaries(provider={"env": {"A": "{url}"}, "files": {"home/c.toml": {"t": {"list": [1], "at": "{url}"}}}})
    second = canaries(planted={"files": {"home/c.toml": {"t": {"list": [2]}}}})
    planted = plant(tmp_path, [first, second], URL)
    assert tomllib.loads((planted.home / "c.toml").read_text()) == {"t": {"list": [1, 2], "at": URL}}
    assert planted.env == {"HOME": str(planted.home), "A": URL}


@pytest.mark.parametrize("path", sorted(Path(styles.__file__).parent.glob("*.canaries.json")), ids=lambda p: p.name)
def test_built_in_providers_hold_no_canary(path, tmp_path):
    given = [builtin_canaries(path.name.removesuffix(".canaries.json"))]
    bare = plant(tmp_path / "bare", given, URL, provider_only=True)
    assert not bare.marks
    assert not bare.tripwires
    assert plant(tmp_path / "full", given, URL).marks


def test_home_and_project_are_git_repositories(tmp_path):
    planted = plant(tmp_path, [], URL)
    for folder in (planted.home, planted.project):
        assert subprocess.check_output(["git", "rev-parse", "--git-dir"], cwd=folder, text=True) == ".git\n"


@pytest.mark.parametrize("place", ["/etc/x", "home/../x", "home//x", "home", "other/x", "home/C:/x", "home/..\\x"])
def test_a_file_outside_the_made_up_home_is_refused(place):
    with pytest.raises(ValidationError, match="starts with home/"):
        canaries(planted={"files": {place: ""}})


def test_a_root_that_would_break_out_of_quotes_is_refused(tmp_path):
    with pytest.raises(LocumError, match="TMPDIR"):
        plant(tmp_path / "it's", [], URL)
