"""Each agent with a made-up subscription, behind the stand-in for its vendor."""

from fnmatch import fnmatchcase

import pytest
from habits import done, ours
from harness import until
from logins.accounts import ACCOUNTS, run_alone

from locum.server.audit.mock_model.script import call

pytestmark = [pytest.mark.anyio, pytest.mark.real]

REFRESHING = [style for style in ACCOUNTS if style != "copilot"]
SLOW_REFRESH_SECONDS = 4
AFTER_A_TOOL = call("locum:list_models")


def strangers_who_saw_the_login(account, stand_in):
    seen = {call.host for call in stand_in.calls if any(map(call.holds, account.issued))}
    return [host for host in seen if not any(fnmatchcase(host, own) for own in account.hosts)]


@pytest.mark.parametrize("style", ACCOUNTS)
async def test_a_subscription_survives_isolation_and_goes_only_to_its_vendor(style, subscribe, user, stand_in, model):
    account = subscribe(style)
    await account.log_in()
    async with user.stdio() as locum:
        done(await locum.ask("Hello."))
    assert stand_in.model_calls[-1].token in account.access_tokens
    assert ours(model.requests[-1])
    assert strangers_who_saw_the_login(account, stand_in) == []


@pytest.mark.parametrize("style", REFRESHING)
async def test_a_refresh_leaves_the_conversation_and_the_users_own_agent_working(style, subscribe, user, model):
    account = subscribe(style)
    await account.log_in(expired=True)
    async with user.stdio() as locum:
        first = done(await locum.ask("Remember the walnut."))
        second = done(await locum.follow(first, "Go on."))
    assert account.refreshes
    assert account.stored_refresh_token() == account.refresh_token
    assert "history as text" not in second.head
    assert "walnut" in model.requests[-1].text
    await run_alone(user, style)


@pytest.mark.parametrize(("style", "command"), [*((style, "doctor") for style in REFRESHING), ("claude", "models")])
async def test_a_command_that_ends_the_agent_soon_does_not_cut_off_a_slow_refresh(style, command, subscribe, user):
    account = subscribe(style)
    await account.log_in(expired=True)
    account.refresh_seconds = SLOW_REFRESH_SECONDS
    finished = await user.run(*(["doctor"] if command == "doctor" else ["models", style]))
    assert finished.returncode == 0, finished.stdout + finished.stderr
    assert account.stored_refresh_token() == account.refresh_token


@pytest.mark.parametrize("style", [style for style in ACCOUNTS if style != "opencode-1"])
async def test_a_used_up_plan_is_rate_limited(style, subscribe, user):
    account = subscribe(style)
    await account.log_in()
    account.meet("used up", after_requests=1)
    async with user.stdio() as locum:
        results = [await locum.ask(AFTER_A_TOOL), await locum.ask("Hello.")]
    assert [result.error for result in results] == ["rate_limited"] * 2, [result.text for result in results]


async def test_opencode_1_retries_a_used_up_plan_and_says_so_meanwhile(subscribe, user):
    account = subscribe("opencode-1")
    await account.log_in()
    account.meet("used up")
    async with user.stdio() as locum:
        running = await locum.begin("Hello.", doing="rate-limited")
    assert running.status == "running"


@pytest.mark.parametrize("style", ACCOUNTS)
async def test_a_revoked_login_is_not_logged_in_and_opens_no_browser(style, subscribe, user, browser):
    account = subscribe(style)
    await account.log_in()
    account.meet("revoked", after_requests=1)
    user.env["CLAUDE_CODE_MAX_RETRIES"] = "1"
    async with user.stdio() as locum:
        results = [await locum.ask(AFTER_A_TOOL), await locum.ask("Hello.")]
    async with user.stdio() as locum:
        results.append(await locum.ask("Hello."))
    assert [result.error for result in results] == ["not_logged_in"] * 3, [result.text for result in results]
    assert not browser.exists()


@pytest.mark.parametrize("style", ["claude", "codex", "copilot"])
@pytest.mark.parametrize("isolate", [True, False])
async def test_only_an_agent_that_is_not_isolated_reaches_the_accounts_connectors(
    style, isolate, subscribe, user, stand_in
):
    account = subscribe(style, isolate=isolate)
    await account.log_in()
    async with user.stdio() as locum:
        done(await locum.ask(AFTER_A_TOOL))
        if not isolate:
            await until(lambda: stand_in.calls_to(account.connectors), seconds=30)
    assert bool(stand_in.calls_to(account.connectors)) is not isolate
