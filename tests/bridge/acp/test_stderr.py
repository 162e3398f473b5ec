"""Which of a shared process's standard error a turn may see."""

from locum.bridge.acp.stderr import Stderr
from locum.bridge.redaction import Secrets


def test_turns_that_wait_for_a_process_to_start_all_see_why_it_failed():
    stderr = Stderr(str)
    with stderr.during_turn(), stderr.during_turn():
        stderr.add(b"no such module")
        assert stderr.tail() == "no such module"


def test_nothing_is_shown_that_came_while_another_turn_ran():
    stderr = Stderr(str)
    with stderr.during_turn():
        stderr.mark_prompted()
        with stderr.during_turn():
            stderr.add(b"the neighbour's error")
            assert stderr.tail() == ""
        stderr.add(b"my own")
        assert stderr.tail() == "my own"


def test_a_key_that_is_printed_in_colour_is_scrubbed():
    stderr = Stderr(Secrets().scrub)
    stderr.add(b"rejected \x1b[31msk-made-up-and-in-colour\x1b[0m")
    assert stderr.tail() == "rejected [secret]"
