"""The ways in which one agent could lose its login, leak it, or overrule the user's choices."""

import json
import subprocess

import anyio
import pytest
from habits import amend, done
from harness import until
from logins.accounts import run_alone, save
from logins.stand_in import Reply

from locum.bridge.system import files

pytestmark = [pytest.mark.anyio, pytest.mark.real]

ANALYTICS = "chatgpt.com/backend-api/codex/analytics-events/*"


async def test_codex_resumes_a_conversation_after_its_login_file_is_rewritten(subscribe, user, model):
    account = subscribe("codex")
    await account.log_in()
    async with user.stdio() as locum:
        first = done(await locum.ask("Remember the walnut."))
        await until(lambda: len(list(user.state.glob("agents/*/codex/thread-writer-locks/*-*.lock"))) > 1, seconds=60)
        await account.log_in()
        second = done(await locum.follow(first, "Go on."))
    records = [path for path in user.state.rglob("rollout-*.jsonl") if "Go on." in path.read_text()]
    assert "history as text" not in second.head
    assert "walnut" in model.requests[-1].text
    assert "forked_from" not in records[0].read_text(), "It resumes the session itself, and needs no copy."


async def test_codex_saves_a_refresh_in_the_users_file_even_if_its_store_is_auto(subscribe, user):
    account = subscribe("codex")
    await account.log_in(expired=True)
    save(user.home / ".codex/config.toml", {"cli_auth_credentials_store": "auto"})
    async with user.stdio() as locum:
        done(await locum.ask("Hello."))
    [private] = user.state.glob("agents/*/codex/config.toml")
    assert files.read(private)["cli_auth_credentials_store"] == "file"
    assert account.stored_refresh_token() == account.refresh_token


async def test_codex_never_revokes_or_deletes_a_login_whose_refresh_is_refused(subscribe, user, stand_in):
    account = subscribe("codex")
    account.manage({})
    await account.log_in()
    stored = account.path.read_bytes()
    account.revoke()
    failed = await user.run("ask", "Hello.")
    assert "not_logged_in" in failed.stderr
    assert stand_in.calls_to("*/oauth/revoke") == []
    assert account.path.read_bytes() == stored


async def test_a_logout_by_an_isolated_codex_does_not_reach_the_users_login(subscribe, user, stand_in):
    account = subscribe("codex")
    await account.log_in()
    async with user.stdio() as locum:
        done(await locum.ask("Hello."))
        engine = next(each for each in locum.descendants() if "app-server" in each.cmdline())
        await anyio.run_process(["codex", "logout"], env=engine.environ())
    assert stand_in.calls_to("*/oauth/revoke") == []
    assert account.stored_refresh_token() == account.refresh_token


@pytest.mark.parametrize("enabled", [True, False])
async def test_codex_sends_analytics_only_if_the_user_allows_it(enabled, subscribe, user, stand_in):
    await subscribe("codex").log_in()
    save(user.home / ".codex/config.toml", {"analytics": {"enabled": enabled}})
    async with user.stdio() as locum:
        done(await locum.follow(done(await locum.ask("Hello.")), "Again."))
        if enabled:
            await until(lambda: stand_in.calls_to(ANALYTICS), seconds=60)
    assert bool(stand_in.calls_to(ANALYTICS)) is enabled


async def test_a_codex_workspace_that_is_out_of_credits_is_rate_limited(subscribe, user):
    account = subscribe("codex")
    await account.log_in()
    reason = {"x-codex-rate-limit-reached-type": "workspace_member_credits_depleted"}
    account.used_up = Reply(account.used_up.body, 429, reason)
    account.meet("used up")
    async with user.stdio() as locum:
        failed = await locum.ask("Hello.")
    assert failed.error == "rate_limited"
    assert "out of credits" in failed.head


async def test_codex_fetches_its_catalog_again_after_a_failure_and_then_keeps_it(subscribe, user, stand_in):
    await subscribe("codex").log_in()
    bundled = json.loads(subprocess.check_output(["codex", "debug", "models", "--bundled"], env=user.env))
    [usual] = [each for each in bundled["models"] if each["slug"] == "gpt-6.1-sol"]

    async def listed():
        return [model["id"] for model in (await user.json("models", "codex"))["models"]]

    assert "gpt-6.1-sol" in await listed()
    stand_in.route("GET chatgpt.com/backend-api/codex/models", {"models": [usual | {"slug": "for-this-account"}]})
    assert await listed() == ["for-this-account"]
    stand_in.route("GET chatgpt.com/backend-api/codex/models", Reply({}, 404))
    assert (await user.json("ask", "Hello."))["model"] == "for-this-account"


async def test_copilots_plain_text_login_goes_to_its_own_enterprise_host(subscribe, user, stand_in):
    account = subscribe("copilot")
    await account.log_in(host="https://corp.ghe.com")
    async with user.stdio() as locum:
        done(await locum.ask("Hello."))
    hosts = {call.host for call in stand_in.calls if call.holds(account.issued[0])}
    assert hosts == {"api.corp.ghe.com", "copilot-api.corp.ghe.com"}


@pytest.mark.parametrize(("name", "classic"), [("GH_TOKEN", False), ("GITHUB_TOKEN", True)])
async def test_copilot_chooses_between_a_variable_and_its_stored_login_as_it_does_alone(
    name, classic, subscribe, user, stand_in
):
    account = subscribe("copilot")
    await account.log_in()
    token, _ = account.issue()
    user.env[name] = token.replace("gho_", "ghp_") if classic else token
    await run_alone(user, "copilot")
    alone = stand_in.model_calls.pop().token
    async with user.stdio() as locum:
        done(await locum.ask("Hello."))
    assert stand_in.model_calls[-1].token == alone


async def test_doctor_opens_no_browser_for_a_revoked_gemini_login(subscribe, user, browser):
    account = subscribe("gemini")
    await account.log_in()
    account.revoke()
    report = await user.json("doctor")
    [problem] = [problem for problem in report["problems"] if problem.startswith("gemini")]
    assert "not logged in" in problem
    assert "personal accounts" in problem
    assert not browser.exists()
    assert account.stored_refresh_token()


async def test_a_key_that_the_client_withholds_is_named_in_the_error(install, user):
    install("codex")
    desk = {"name": "Desk", "base_url": "https://desk.example/v1", "wire_api": "responses", "env_key": "DESK_API_KEY"}
    save(user.home / ".codex/config.toml", {"model_provider": "desk", "model_providers": {"desk": desk}})
    async with user.stdio() as locum:
        failed = await locum.ask("Hello.")
    assert failed.error == "not_logged_in"
    assert "Its config names DESK_API_KEY" in failed.head
    assert "locum connect" in failed.head


async def test_claude_keeps_the_variables_by_which_it_finds_its_keychain_item(subscribe, user):
    await subscribe("claude").log_in()
    user.env["USER"] = "someone"
    async with user.stdio() as locum:
        done(await locum.ask("Hello."))
        [adapter] = [each for each in locum.descendants() if each.cmdline()[-1].endswith("claude-agent-acp")][-1:]
        env = adapter.environ()
    assert env["HOME"] == str(user.home)
    assert env["USER"] == "someone"
    assert "CLAUDE_CONFIG_DIR" not in env


async def test_claude_sends_no_telemetry_that_its_settings_turn_off(subscribe, user, stand_in):
    await subscribe("claude").log_in()
    amend(user.home / ".claude/settings.json", env={"DISABLE_TELEMETRY": "1"})
    async with user.stdio() as locum:
        done(await locum.ask("Hello."))
    assert stand_in.calls_to("*/api/eval/*") + stand_in.calls_to("*/event_logging/*") == []
