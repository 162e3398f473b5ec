"""The script lines in a prompt, and the steps that the scripted model takes for them."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from locum.server.audit.mock_model.api_formats import read_request
from locum.server.audit.mock_model.script import (
    CallStep,
    FailStep,
    SayStep,
    break_off,
    call,
    call_forever,
    fail,
    narrate,
    next_step,
    pause,
    say,
    steps,
)


@settings(derandomize=True)
@given(st.text())
def test_any_text_survives_nesting_as_one_line(text):
    line = call("ask", prompt=say(text))
    [outer] = steps(f"Task:\r\n{line}\r\nThanks (really)")
    assert line.splitlines() == [line]
    assert steps(outer.arguments["prompt"]) == [SayStep(text)]


def test_steps_run_in_order_by_counting_results():
    prompt = "\n".join([pause(1), call("a"), pause(2), call("b"), fail(400, "no")])
    taken = [next_step(prompt, ["r"] * count, []) for count in range(3)]
    assert taken == [(1, CallStep("a", {})), (2, CallStep("b", {})), (0, FailStep(400, "no"))]


def test_the_answer_is_what_the_script_says():
    _, step = next_step(f"{say('done')}\n{call('a')}", ["r"], [])
    assert step == SayStep("done")


def test_a_script_that_says_nothing_answers_with_the_results():
    _, step = next_step(f"{call('a')}\n{call('b')}", ["r", "s"], [])
    assert step == SayStep("r\ns")


def test_a_prompt_with_no_valid_step_is_answered_with_ok():
    _, step = next_step("script: say(nonsense)", [], [])
    assert step == SayStep("ok")


@pytest.mark.parametrize(
    ("wanted", "offered", "called"),
    [
        ("read_file", ["mcp_locum_read_file", "read_file"], "read_file"),
        ("read_file", ["thread_file", "locum-read_file"], "locum-read_file"),
        ("locum:read_file", ["read_file", "mcp_other_read_file", "mcp_locum_read_file"], "mcp_locum_read_file"),
        ("locum:write_file", ["write_file", "locum-read_file"], "locum-write_file"),
        ("bash", [], "bash"),
    ],
)
def test_a_call_uses_the_agents_spelling_even_when_forced(wanted, offered, called):
    assert next_step(call(wanted), [], offered)[1] == CallStep(called, {})


@pytest.mark.parametrize("content", [[{"text": pause(60)}, {"text": say("new")}], f"{fail(400)}\n{say('new')}"])
def test_an_unanswered_prompt_joined_to_the_next_is_not_run_again(content):
    request = read_request("messages", {"messages": [{"role": "user", "content": content}]}, {})
    assert next_step(request.prompt, [], []) == (0, SayStep("new"))


def test_an_endless_call_is_made_again_with_the_next_number():
    _, step = next_step(call_forever("find", glob="*.{n}"), ["result"] * 41, ["find"])
    assert step == CallStep("find", {"glob": "*.42"})


def test_narration_goes_with_the_next_call_only():
    script = "\n".join([narrate("Looking."), call("a"), call("b")])
    assert [next_step(script, results, [])[1].narration for results in ([], ["a's"])] == ["Looking.", ""]


def test_only_the_first_attempt_breaks_off():
    script = "\n".join([break_off("Hal"), say("Whole.")])
    assert next_step(script, [], [])[1] == SayStep("Hal", "broken")
    assert next_step(script, [], [], is_retry=True)[1] == SayStep("Whole.")
