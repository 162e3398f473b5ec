"""The macOS profile, as text. Nothing here runs it."""

import shutil
from pathlib import Path

import pytest

from locum.server.sandbox import seatbelt
from locum.server.sandbox.planning import Planner, Policy
from locum.server.sandbox.scratch import Scratch
from locum.server.settings import SandboxSettings


def plan_for(project, folder, **settings):
    policy = Policy(
        settings=SandboxSettings(**settings),
        env=project.env,
        hidden=[],
        state_dir=project.state,
        cache_dir=project.state / "cache",
        config_file=project.state / "config.toml",
        private_system_files=[],
        can_relocate=False,
    )
    planner = Planner(policy, folder, Scratch.of(project.state, "c1"))
    return planner.plan()


def kind_at(plan, path):
    return [mount.kind for mount in plan.mounts if Path(path).is_relative_to(mount.target)][-1]


def test_a_draft_stays_at_its_own_path_and_the_original_is_denied_but_for_git(project):
    project.commit({"a.txt": "a"})
    project.put({".env": ""})
    copy = project.state / "draft"
    shutil.copytree(project.path, copy, ignore=shutil.ignore_patterns(".git"))
    plan = plan_for(project, project.folder.copy_at(copy))
    assert all(mount.source == mount.target for mount in plan.mounts)
    assert kind_at(plan, copy / "a.txt") == "write"
    assert kind_at(plan, copy / ".env") == "masked_file"
    assert kind_at(plan, project.path / "a.txt") == "masked_folder"
    assert kind_at(plan, project.path / ".git/HEAD") == "read"
    assert project.git("-C", copy, "log", "--format=%s") == "Add files\n"


def test_a_git_config_with_a_token_is_denied(project):
    project.commit({"a.txt": "a"})
    project.git("remote", "add", "origin", "https://me:made-up@example.invalid/a")
    assert kind_at(plan_for(project, project.folder), project.path / ".git/config") == "masked_file"


def test_no_files_name_is_part_of_the_profile(project):
    project.put({'")) (allow default) ;.pem': ""})
    *parameters, _, profile = seatbelt.options(plan_for(project, project.folder))
    assert any("allow default" in parameter for parameter in parameters)
    assert "allow default" not in profile
    assert profile.count("(") == profile.count(")")


@pytest.mark.parametrize("network", [True, False])
def test_the_profile_opens_the_network_only_when_asked(project, network):
    profile = seatbelt.options(plan_for(project, project.folder, network=network))[-1]
    assert ("remote ip" in profile) == network
