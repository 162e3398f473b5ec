"""Choosing models and efforts, however an agent lists them."""

from types import SimpleNamespace

import pytest
from harness import fake, steps

pytestmark = pytest.mark.anyio
REPORT = steps("report")


@pytest.fixture(scope="module")
def shared_user(shared_user):
    shared_user.configure(agents={"fake": fake(), "no-list": fake(list="none"), "liar": fake(lies=1)})
    return shared_user


@pytest.fixture(scope="module", params=["flat", "grouped", "legacy"])
async def choosing(request, new_user):
    """A listing, a misspelt model and a listed one, for each shape that a list of models has."""
    user = new_user()
    log = user.home / "log"
    user.configure(agents={"fake": fake(isolate=False, list=request.param, log=log)})
    seen = SimpleNamespace(shape=request.param)
    async with user.stdio() as locum:
        seen.listed = await locum.call("list_models", agent="fake")
        seen.unknown = await locum.ask(REPORT, model="larg")
        seen.sent_so_far = log.read_text()
        seen.chosen = await locum.ask(REPORT, model="large")
    return seen


async def test_the_models_are_listed_with_the_default(choosing):
    assert [model["id"] for model in choosing.listed.models] == ["small", "large"]
    assert choosing.listed.model == "small"


async def test_an_unknown_model_is_refused_with_the_nearest_name(choosing):
    assert choosing.unknown.error == "unknown_model"
    assert "Nearest: large" in choosing.unknown.text


async def test_an_unknown_model_sends_no_prompt(choosing):
    assert "session/prompt" not in choosing.sent_so_far


async def test_a_listed_model_is_used(choosing):
    assert choosing.chosen.report["model"] == "large"
    assert choosing.chosen.model == "large"


async def test_only_a_legacy_list_leaves_the_model_unconfirmed(choosing):
    assert ("(unconfirmed)" in choosing.chosen.head) is (choosing.shape == "legacy")


async def test_with_no_list_a_model_is_passed_on_unconfirmed(shared):
    result = await shared.ask(REPORT, agent="no-list", model="anything")
    assert result.report["model"] == "anything"
    assert "model: anything (unconfirmed)" in result.head


@pytest.mark.parametrize(("tool", "arguments"), [("ask_agent", {"prompt": REPORT}), ("set_model", {})])
async def test_a_model_that_the_agent_does_not_really_take_is_refused(shared, tool, arguments):
    result = await shared.call(tool, agent="liar", model="large", **arguments)
    assert result.error == "unknown_model"
    assert "reports 'small'" in result.text


@pytest.fixture
async def switched(shared):
    """A turn that was asked of `large`, in which the agent went over to `small`."""
    option = {"id": "model", "currentValue": "small", "options": [{"value": "small"}, {"value": "large"}]}
    switch = ["update", {"sessionUpdate": "config_option_update", "configOptions": [option]}]
    return await shared.ask(steps(switch, ["say", "x"]), model="large")


async def test_a_model_that_the_agent_switches_to_is_reported(switched):
    assert switched.model == "small"
    assert "switched from large to small" in switched.head


async def test_after_a_switch_the_chosen_model_is_set_again(shared, switched):
    assert (await shared.follow(switched, "again")).model == "large"


async def test_an_unknown_effort_is_refused_and_the_earlier_one_lasts(shared):
    first = await shared.ask(REPORT, effort="high")
    wrong = await shared.follow(first, REPORT, effort="extreme")
    assert wrong.error == "bad_input"
    assert "low, high" in wrong.text
    assert (await shared.follow(first, REPORT)).report["effort"] == "high"


async def test_an_effort_does_not_spread_to_other_conversations(shared):
    await shared.ask(REPORT, effort="high")
    assert (await shared.ask(REPORT)).report["effort"] == "low"
