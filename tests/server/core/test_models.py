"""Listing agents and models, and which choice of a model wins."""

import pytest
from harness import fake, steps

pytestmark = pytest.mark.anyio
REPORT = steps("report")


@pytest.fixture(scope="module")
def shared_user(shared_user):
    shared_user.configure(agents={"fake": fake(extra=600)}, page_bytes=5000)
    return shared_user


async def test_the_model_is_the_calls_then_the_conversations_then_the_callers_then_the_configs(user):
    user.configure(agents={"fake": fake(extra=3, config={"model": "extra-0"})})
    async with user.stdio() as locum:
        first = await locum.ask(REPORT)
        assert first.report["model"] == "extra-0"

        await locum.call("set_model", model="extra-1", agent="fake")
        assert (await locum.ask(REPORT)).report["model"] == "extra-1"
        assert (await locum.follow(first, REPORT)).report["model"] == "extra-0"

        await locum.call("set_model", model="extra-2", conversation=first.conversation)
        assert (await locum.follow(first, REPORT)).report["model"] == "extra-2"
        assert (await locum.follow(first, REPORT, model="large")).report["model"] == "large"


async def test_a_refused_model_leaves_the_conversations_last_one_in_place(locum):
    first = await locum.ask(REPORT)
    await locum.follow(first, REPORT, model="large")
    assert (await locum.follow(first, REPORT, model="nonsense")).error == "unknown_model"
    assert (await locum.follow(first, REPORT)).report["model"] == "large"


async def test_a_long_list_is_paged(shared):
    pages = [await shared.call("list_models", agent="fake")]
    while pages[-1].next_offset:
        pages.append(await shared.call("list_models", agent="fake", offset=pages[-1].next_offset))
    assert len(pages) > 2
    assert len("".join(page.answer for page in pages).splitlines()) == 602


async def test_a_filtered_list_keeps_each_models_meta(shared):
    matched = await shared.call("list_models", agent="fake", match="SMALL")
    assert matched.models == [{"id": "small", "name": "Small", "_meta": {"free": True}}]


async def test_agents_are_listed_without_starting_any(locum):
    lines = (await locum.call("list_models")).answer.splitlines()
    assert "fake: ready" in lines
    assert "goose: not_installed" in lines
    assert not locum.descendants()
