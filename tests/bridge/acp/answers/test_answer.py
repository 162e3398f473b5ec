"""Collecting one answer from all that an agent sends."""

import pytest
from harness import changed_style, fake, steps

pytestmark = pytest.mark.anyio

LIMIT_SIGNS = [
    {"means": "token_limit", "when": {"result.usage.totalTokens": "4096"}},
    {"means": "token_limit", "when": {"error.message": "too much output"}},
]
TOOL = ["update", {"sessionUpdate": "tool_call", "toolCallId": "1", "title": "t"}]


@pytest.fixture(scope="module")
def shared_user(shared_user):
    late = changed_style(shared_user, lambda style: style["acp"].update(quiet=1, signs=LIMIT_SIGNS))
    shared_user.configure(agents={"fake": fake(), "late": fake(style=late)})
    return shared_user


def cost(amount, currency):
    return ["update", {"sessionUpdate": "usage_update", "cost": {"amount": amount, "currency": currency}}]


async def test_noise_and_thoughts_are_left_out(shared):
    noisy = steps(["say", "Info: Disabled tools: a"], ["think", "hm"], ["say", "Info: "], ["say", "real"])
    assert (await shared.ask(noisy)).answer == "Info: real"


async def test_text_that_looks_like_an_error_is_an_answer_if_the_model_spent_tokens(shared):
    assert (await shared.ask(steps(["say", "Error: real"], ["spend", 5]))).answer == "Error: real"


async def test_text_that_looks_like_an_error_is_kept_when_the_agent_crashes(shared):
    assert (await shared.ask(steps(["say", "Error: in line 3"], ["exit", 1]))).answer == "Error: in line 3"


async def test_what_is_said_before_a_tool_call_is_not_the_answer(shared):
    assert (await shared.ask(steps(["say", "Looking."], TOOL, ["say", "Found."]))).answer == "Found."


async def test_a_turn_that_is_not_done_keeps_each_message_as_a_paragraph(shared):
    result = await shared.ask(steps(["say", "Looking."], TOOL, ["say", "Found"], ["finish", "max_tokens"]))
    assert result.answer == "Looking.\n\nFound"


async def test_a_link_keeps_its_name_and_address(shared):
    link = {"type": "resource_link", "name": "report", "uri": "file:///report.md"}
    chunk = ["update", {"sessionUpdate": "agent_message_chunk", "content": link}]
    assert (await shared.ask(steps(["say", "See "], chunk))).answer == "See [report](file:///report.md)"


async def test_a_crash_does_not_quote_what_the_agent_wrote_of_another_conversation(shared):
    await shared.ask(steps(["complain", "about the neighbour"], ["say", "a"]))
    crashed = await shared.ask(steps(["complain", "about me"], ["exit", 1]))
    assert "about me" in crashed.text
    assert "about the neighbour" not in crashed.text


async def test_an_empty_turn_is_a_failure(shared):
    assert (await shared.ask(steps(["think", "hm"], ["say", " \n"]))).error == "empty_answer"


@pytest.mark.parametrize("reason", ["max_tokens", "refusal", "something_new"])
async def test_a_cut_turn_says_why(shared, reason):
    result = await shared.ask(steps(["say", "so far"], ["finish", reason]))
    assert result.status == "cut"
    assert result.answer == "so far"
    assert not result.is_error
    assert reason in result.head


@pytest.mark.parametrize("ending", [["spend", 4096], ["error", {"code": 1, "message": "too much output"}]])
async def test_a_sign_in_the_response_to_a_prompt_cuts_the_turn(shared, ending):
    assert (await shared.ask(steps(["say", "so far"], ending), agent="late")).status == "cut"


async def test_usage_is_per_turn(shared):
    first = await shared.ask(steps(["say", "a"], ["spend", 100]))
    second = await shared.follow(first, steps(["say", "b"], ["spend", 30]))
    assert second.usage == {"total_tokens": 30, "cost": 0.3, "currency": "USD"}


async def test_a_strange_cost_spoils_nothing(shared):
    result = await shared.ask(steps(cost(1, "\ud83d"), cost(float("nan"), "USD"), ["say", "x"]))
    assert result.status == "done"
    assert result.usage == {"cost": 1, "currency": "?"}


async def test_chunks_and_result_in_one_write_arrive_whole_and_in_order(shared):
    first = await shared.ask("hello")
    for _ in range(50):
        assert (await shared.follow(first, steps(["count", 2000]))).answer == "".join(f"{n}," for n in range(2000))


async def test_text_after_the_end_of_a_turn_belongs_to_that_turn(shared):
    first = await shared.ask(steps(["say", "AB"], "end", ["sleep", 0.05], ["say", "C"]), agent="late")
    assert first.answer == "ABC"
    assert (await shared.follow(first, "next")).answer == "next"


async def test_late_text_after_a_stop_stays_out_of_the_next_turn(shared):
    first = await shared.begin(steps(["say", "AB"], "end", ["pause", 0.5], ["say", "C"]), "answering", agent="late")
    await shared.stop(first)
    assert (await shared.follow(first, steps(["say", "D"]))).answer == "D"


async def test_an_agent_cannot_speak_in_a_conversation_that_is_not_asking(shared):
    other = await shared.ask(steps(["say", "mine"]))
    assert (await shared.ask(steps(["intrude", "foreign"], ["say", "own"]))).answer == "own"
    assert (await shared.get(other)).answer == "mine"
    assert (await shared.follow(other, "again")).answer == "again"
