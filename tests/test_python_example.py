"""examples/python_api.py, run as its README says, with a real agent on the scripted model."""

import sys
from pathlib import Path

import pytest

from locum.server.audit.mock_model.script import call

pytestmark = [pytest.mark.anyio, pytest.mark.real]

EXAMPLE = Path(__file__).parent.parent / "examples" / "python_api.py"
NOTE = "Deliveries come on Thursdays."
READ_NOTE = call("locum:read_file", path="note.txt")
FOLLOW_UP = "Say that in one sentence."


@pytest.fixture(autouse=True)
def example(user, own):
    own("codex", canaries=False)
    (user.project / "note.txt").write_text(NOTE)
    user.command = [sys.executable, str(EXAMPLE)]


async def test_a_python_program_gets_an_answer_and_follows_it_up(user, model):
    done = await user.run(READ_NOTE, "codex")
    assert done.returncode == 0, done.stderr
    first_answer, _, summary = done.stdout.partition("In short, from codex: ")
    assert NOTE in first_answer
    assert summary
    follow_up = str(model.requests[-1].body)
    assert FOLLOW_UP in follow_up
    assert NOTE in follow_up


async def test_a_python_program_reports_an_error_by_its_kind(user):
    done = await user.run(READ_NOTE, "no-such-agent")
    assert done.returncode == 1
    assert done.stderr.startswith("bad_input: ")
