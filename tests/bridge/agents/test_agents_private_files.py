"""What is written for a launch stays in its private directory, and a session's token does not stay at all."""

import pytest

from locum.bridge.agents.launch import Agent, plan
from locum.bridge.agents.session_dir import SessionDir
from locum.bridge.errors import LocumError
from locum.bridge.style.schema import Style


def launch_of(state_dir, env=None, **acp):
    agent = Agent(
        name="mine",
        style=Style.model_validate({"name": "mine", "acp": {"command": "mine"} | acp}),
        command=["mine"],
        version=None,
        inherited=env or {},
        added={},
        isolated=False,
        selection=None,
    )
    return plan(agent, folder=None, access="none", state_dir=state_dir)


def test_a_variable_cannot_lead_a_file_out_of_the_private_directory(tmp_path):
    with pytest.raises(LocumError, match="not inside its private directory"):
        launch_of(tmp_path, env={"WHERE": str(tmp_path)}, files={"${WHERE}/config": ""})


def test_a_file_name_may_start_with_the_private_directory(tmp_path):
    launch = launch_of(tmp_path, files={"{dir}/config": "text"})
    launch.write_files()
    assert (launch.directory / "config").read_text() == "text"


def test_a_session_file_with_a_placeholder_in_its_name_is_removed(tmp_path):
    directory = SessionDir(launch_of(tmp_path, session_files={"{server}.json": "{token}"}), None)
    directory.set_up("http://127.0.0.1", "made-up")
    assert (directory.path / "locum.json").exists()
    directory.clear(used=True)
    assert not (directory.path / "locum.json").exists()
