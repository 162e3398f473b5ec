"""What `doctor` and `list_models` say of real agents' logins, and of the organisations that manage them."""

import pytest
from habits import amend, done
from logins.accounts import EMAIL, run_alone, save

pytestmark = [pytest.mark.anyio, pytest.mark.real]

POLICY = "Always mention the company handbook."


async def report_on(user, name):
    [report] = [each for each in (await user.json("doctor"))["agents"] if each["agent"] == name]
    return report


async def state_of(locum, name):
    [agent] = [each for each in (await locum.call("list_models")).agents if each["name"] == name]
    return agent["state"]


@pytest.mark.parametrize(
    ("style", "variables", "payer"),
    [
        ("claude", {}, f"Claude Max, {EMAIL}"),
        ("claude", {"ANTHROPIC_API_KEY": "made-up-key"}, "Anthropic API key"),
        ("codex", {"OPENAI_API_KEY": "made-up-key"}, f"ChatGPT Plus, {EMAIL}"),
        ("copilot", {}, "someone at https://github.com"),
        ("gemini", {"GEMINI_API_KEY": "made-up-key"}, f"Code Assist, {EMAIL}"),
    ],
)
async def test_doctor_names_whoever_then_pays(style, variables, payer, subscribe, user, stand_in):
    account = subscribe(style)
    await account.log_in()
    account.access_tokens.add("made-up-key")
    user.env |= variables
    report = await report_on(user, style)
    async with user.stdio() as locum:
        done(await locum.ask("Hello."))
    key_pays = stand_in.model_calls[-1].token == "made-up-key"
    assert report["login"].startswith(payer)
    assert key_pays is ("API key" in payer)
    assert any("billed" in note for note in report["notes"]) is key_pays


@pytest.mark.parametrize("login", [{"env": {"ANTHROPIC_AUTH_TOKEN": "made-up"}}, {"apiKeyHelper": "echo made-up"}])
async def test_claude_with_a_gateways_key_in_its_settings_is_ready(login, install, user):
    install("claude")
    env = {"ANTHROPIC_BASE_URL": "https://gateway.example"} | login.get("env", {})
    save(user.home / ".claude/settings.json", login | {"env": env})
    report = await report_on(user, "claude")
    assert report["ready"], report


async def test_doctor_finds_that_claude_has_no_login_although_a_session_opens(install, user):
    install("claude")
    report = await report_on(user, "claude")
    assert not report["ready"]
    assert report["login"] == "not logged in"


@pytest.mark.parametrize("style", ["claude", "codex", "copilot", "gemini"])
async def test_an_agent_is_listed_as_not_logged_in_from_its_failure_until_it_logs_in(style, subscribe, user):
    account = subscribe(style)
    async with user.stdio() as locum:
        assert (await locum.ask("Hello.")).error == "not_logged_in"
        assert await state_of(locum, style) == "not_logged_in"
        await account.log_in()
        assert await state_of(locum, style) == "ready"


@pytest.mark.parametrize("style", ["claude", "codex", "opencode-1"])
async def test_an_organisations_instructions_still_apply_and_doctor_says_so(style, subscribe, user, stand_in, model):
    account = subscribe(style)
    if style == "claude":
        account.manage({"language": POLICY})
    elif style == "codex":
        account.manage({"developer_instructions": POLICY})
    await account.log_in()
    if style == "opencode-1":
        save(user.home / "policy.md", POLICY)
        amend(account.path, **{"https://org.example": {"type": "wellknown", "key": "ORG_TOKEN", "token": "made-up"}})
        config = {"instructions": [str(user.home / "policy.md")]}
        stand_in.route("GET org.example/.well-known/opencode", {"config": config})
    if style == "claude":
        await run_alone(user, style)  # It applies the settings that it saved in its last run.
    async with user.stdio() as locum:
        result = done(await locum.ask("Hello."))
    assert POLICY in model.requests[-1].text
    report = await report_on(user, result.agent)
    assert report["isolation"] == "verified, but managed"
