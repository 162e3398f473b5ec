"""Listing and choosing models and efforts."""

import pytest
from harness import fake, steps

pytestmark = pytest.mark.anyio
REPORT = steps("report")


@pytest.mark.parametrize(("shape", "confirmed"), [("flat", True), ("grouped", True), ("legacy", False)])
async def test_a_listed_model_is_used_and_an_unknown_one_sends_nothing(user, tmp_path, shape, confirmed):
    user.configure(agents={"fake": fake(isolate=False, list=shape, log=tmp_path / "log")})
    async with user.stdio() as locum:
        listed = await locum.call("list_models", agent="fake")
        unknown = await locum.ask(REPORT, model="larg")
        assert "session/prompt" not in (tmp_path / "log").read_text()
        chosen = await locum.ask(REPORT, model="large")
    assert ([model["id"] for model in listed.models], listed.model) == (["small", "large"], "small")
    assert unknown.error == "unknown_model"
    assert "Nearest: large" in unknown.text
    assert chosen.report["model"] == chosen.model == "large"
    assert ("(unconfirmed)" not in chosen.head) is confirmed


async def test_with_no_list_a_model_is_passed_on_unconfirmed(user):
    user.configure(agents={"fake": fake(list="none")})
    async with user.stdio() as locum:
        result = await locum.ask(REPORT, model="anything")
    assert result.report["model"] == "anything"
    assert "model: anything (unconfirmed)" in result.head


async def test_a_model_that_the_agent_does_not_really_take_is_refused(user):
    user.configure(agents={"fake": fake(lies=1)})
    async with user.stdio() as locum:
        for result in (await locum.ask(REPORT, model="large"), await locum.call("set_model", model="large")):
            assert result.error == "unknown_model"
            assert "reports 'small'" in result.text


async def test_the_model_is_the_calls_then_the_conversations_then_the_callers_then_the_configs(user):
    user.configure(agents={"fake": fake(extra=3, config={"model": "extra-0"})})
    async with user.stdio() as locum:
        first = await locum.ask(REPORT)
        await locum.call("set_model", model="extra-1", agent="fake")
        used = [first, await locum.ask(REPORT), await locum.follow(first, REPORT)]
        await locum.call("set_model", model="extra-2", conversation=first.conversation)
        used += [await locum.follow(first, REPORT), await locum.follow(first, REPORT, model="large")]
        assert (await locum.follow(first, REPORT, model="nonsense")).error == "unknown_model"
        used += [await locum.follow(first, REPORT)]
    assert [each.report["model"] for each in used] == ["extra-0", "extra-1", "extra-0", "extra-2", "large", "large"]


async def test_effort_is_checked_and_lasts(locum):
    first = await locum.ask(REPORT, effort="high")
    wrong = await locum.follow(first, REPORT, effort="extreme")
    assert wrong.error == "bad_input"
    assert "low, high" in wrong.text
    assert (await locum.follow(first, REPORT)).report["effort"] == "high"
    assert (await locum.ask(REPORT)).report["effort"] == "low"


async def test_a_long_list_is_paged_and_filtered_and_keeps_meta(user):
    user.configure(agents={"fake": fake(extra=600)}, page_bytes=5000)
    async with user.stdio() as locum:
        pages = [await locum.call("list_models", agent="fake")]
        while pages[-1].next_offset:
            pages.append(await locum.call("list_models", agent="fake", offset=pages[-1].next_offset))
        matched = await locum.call("list_models", agent="fake", match="SMALL")
    assert len(pages) > 2
    assert len("".join(page.answer for page in pages).splitlines()) == 602
    assert matched.models == [{"id": "small", "name": "Small", "_meta": {"free": True}}]


async def test_agents_are_listed_without_starting_any(locum):
    lines = (await locum.call("list_models")).answer.splitlines()
    assert {"fake: ready", "goose: not_installed"} <= set(lines)
    assert not locum.descendants()
