"""What a receipt records of the folder tools, and how it is worded."""

import json
import re
from dataclasses import asdict

import pytest
from harness import steps
from hypothesis import given, settings
from hypothesis import strategies as st

from locum.server.folder.observations import Observations, ServedPart
from locum.server.store.receipt import CommandRun, Receipt
from locum.server.store.records import Outcome
from locum.server.tools.receipts import describe

pytestmark = pytest.mark.anyio


@pytest.fixture
def changed(project):
    project.commit({"a.py": "", "big.py": "", "c.py": ""})
    project.put({"a.py": "1\n", "big.py": "line\n" * 3000, "c.py": "1\n"})
    return project


def test_a_turn_that_did_not_use_the_folder_has_no_receipt():
    assert Observations().receipt() is None


async def test_files_beyond_the_first_page_are_unseen(changed):
    await changed.call("show_changes")
    await changed.call("read_file", path="./a.py")
    assert describe(changed.observations.receipt()) == "1 of 3 changed files (not big.py, c.py); read 1 file"


async def test_the_next_page_completes_them(changed):
    following = re.search(r"line=(\d+)", await changed.call("show_changes"))[1]
    await changed.call("show_changes", line=following)
    assert describe(changed.observations.receipt()) == "3 of 3 changed files"


async def test_a_file_that_is_asked_for_by_path_counts_as_seen(changed):
    await changed.call("show_changes")
    await changed.call("show_changes", path="c.py")
    assert changed.observations.receipt().changes_unseen == ["big.py"]


async def test_a_hidden_change_is_unseen(project):
    project.commit({".npmrc": ""})
    project.put({".npmrc": "secret\n"})
    await project.call("show_changes")
    assert project.observations.receipt().changes_unseen == [".npmrc"]


async def test_only_reads_that_succeeded_are_listed_and_each_once(changed):
    await changed.refusal("read_file", path="missing")
    await changed.call("read_file", path="a.py")
    await changed.call("read_file", path=f"{changed.path}/a.py")
    assert changed.observations.receipt().files_read == ["a.py"]


@settings(derandomize=True, max_examples=200)
@given(st.lists(st.builds(range, st.integers(0, 8), st.integers(0, 8)), min_size=1))
def test_a_patch_is_seen_exactly_when_its_pages_cover_it(pages):
    observations = Observations()
    for page in pages:
        observations.saw_changes("", [ServedPart("a", 1, rows=8, served=page)])
    is_covered = set().union(*pages) == set(range(8))
    assert observations.receipt().changes_unseen == ([] if is_covered else ["a"])


def test_an_edit_after_the_last_command_is_pointed_out():
    observations = Observations()
    observations.ran_command("pytest", 1)
    observations.edited()
    assert describe(observations.receipt()) == "ran 1 command (last: exit 1); edited after the last command"


def test_built_in_tools_make_a_receipt_incomplete():
    assert "incomplete" in describe(Observations(has_own_tools=True).receipt())


def test_a_name_cannot_add_a_line_or_steer_a_terminal():
    assert describe(Receipt(changed_files_seen=0, changes_unseen=["a\n\x1b[2J"])).isprintable()


def test_a_stored_receipt_may_have_keys_from_a_newer_version():
    receipt = Receipt(files_read=["a"], commands=[CommandRun("ls", 0)])
    commands = [{"command": "ls", "exit_status": 0, "later": 1}]
    stored = json.dumps({"receipt": asdict(receipt) | {"later": 1, "commands": commands}})
    assert Outcome.from_json(stored).receipt == receipt


async def test_a_diff_that_was_narrowed_does_not_pass_for_the_whole(changed):
    await changed.call("show_changes", path="./a.py")
    assert describe(changed.observations.receipt()) == "1 of 1 changed file in a.py only"


async def test_the_receipt_reaches_the_caller_the_log_and_a_later_server(user, project):
    project.path = user.project
    project.commit({"a.py": "", ".npmrc": ""})
    project.put({"a.py": "1\n", ".npmrc": "secret\n"})
    async with user.stdio() as locum:
        result = await locum.ask(steps(["call", "show_changes", {}], ["call", "read_file", {"path": "a.py"}]))
    line = "saw: 1 of 2 changed files (not .npmrc); read 1 file"
    assert line in result.head.split("\n")
    assert result.receipt["files_read"] == ["a.py"]
    assert result.receipt["changes_unseen"] == [".npmrc"]
    assert line in (await user.run("log", result.conversation)).stdout
    async with user.stdio() as later:
        assert (await later.get(result)).receipt == result.receipt
