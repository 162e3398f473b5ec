"""What reaches the user's terminal."""

import os
import pty
import subprocess
import unicodedata
from contextlib import suppress

import pytest
from harness import steps
from hypothesis import given
from hypothesis import strategies as st

from locum.server.cli.output import escape_controls

SET_TITLE = "\x1b]0;owned\x07"


def on_a_terminal(user, *arguments):
    """All that a command shows on a terminal."""
    ours, theirs = pty.openpty()
    with subprocess.Popen([*user.command, *arguments], env=user.env, cwd=user.project, stdout=theirs, stderr=theirs):
        os.close(theirs)
        shown = b""
        with open(ours, "rb", buffering=0) as terminal, suppress(OSError):
            while chunk := terminal.read(65536):
                shown += chunk
    return shown


@pytest.mark.anyio
async def test_an_agents_text_cannot_drive_the_terminal(user):
    asked = on_a_terminal(user, "ask", steps(["say", SET_TITLE], ["error", {"code": 1, "message": SET_TITLE}]))
    [conversation] = await user.json("log")
    logged = on_a_terminal(user, "log", conversation["id"])
    for shown in (asked, logged):
        assert shown.count(rb"\x1b]0;owned\x07") == 2
        assert b"\x1b]" not in shown


@given(st.text(st.characters(max_codepoint=0xFF)))
def test_printed_text_holds_no_control_code_but_tab_and_newline(text):
    controls = {character for character in escape_controls(text) if unicodedata.category(character) == "Cc"}
    assert controls <= {"\t", "\n"}


@pytest.mark.anyio
async def test_the_log_keeps_an_id_in_one_piece_on_a_narrow_terminal(user):
    asked = await user.json("ask", "--draft", "a long prompt " * 10)
    user.env["COLUMNS"] = "70"
    assert asked["conversation"].encode() in on_a_terminal(user, "log")


def test_json_for_a_reader_that_has_left_ends_without_a_word(user):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as pipe:
        done = subprocess.run(
            [*user.command, "log", "--json"], env=user.env, stdout=pipe, stderr=subprocess.PIPE, check=False
        )
    assert (done.returncode, done.stderr) == (1, b"")
