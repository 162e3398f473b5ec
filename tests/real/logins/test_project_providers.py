"""A project whose own config gives a real agent the employer's gateway, in a home that names a personal one."""

import re
import tomllib
from dataclasses import dataclass, field

import pytest
from habits import done, ours
from logins.accounts import save

pytestmark = [pytest.mark.anyio, pytest.mark.real]


def claude(host):
    return {".claude/settings.json": {"env": {"ANTHROPIC_BASE_URL": host, "ANTHROPIC_API_KEY": key_for(host)}}}


def codex(host):
    provider = {"name": "Gateway", "base_url": f"{host}/v1", "experimental_bearer_token": key_for(host)}
    return {".codex/config.toml": {"model_provider": key_for(host), "model_providers": {key_for(host): provider}}}


def copilot(host, folder):
    return {f"{folder}/settings.json": {"modelProviderId": key_for(host), "model": f"{key_for(host)}/large"}}


def copilot_providers(*hosts):
    names = {key_for(host): f"{host}/v1" for host in hosts}
    providers = [{"name": name, "type": "openai", "baseUrl": url, "apiKey": name} for name, url in names.items()]
    models = [{"id": "large", "provider": name} for name in names]
    return {".copilot/providers.json": {"providers": providers, "models": models}}


def gemini(host):
    return {".gemini/.env": f"GOOGLE_GEMINI_BASE_URL={host}\nGEMINI_API_KEY={key_for(host)}\n"}


def opencode(host, folder=""):
    options = {"baseURL": f"{host}/v1", "apiKey": "{file:./key.txt}"}
    provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"large": {}}}
    config = {"model": f"{key_for(host)}/large", "provider": {key_for(host): provider}}
    return {f"{folder}opencode.json": config, f"{folder}key.txt": key_for(host)}


def pi(host, folder):
    return {f"{folder}/settings.json": {"defaultProvider": key_for(host), "defaultModel": "large"}}


def pi_providers(*hosts):
    usual = {"api": "openai-completions", "models": [{"id": "large"}]}
    providers = {key_for(host): usual | {"baseUrl": f"{host}/v1", "apiKey": key_for(host)} for host in hosts}
    return {".pi/agent/models.json": {"providers": providers}}


def qwen(host):
    variable = f"{key_for(host).upper()}_API_KEY"
    settings = {
        "$version": 4,
        "security": {"auth": {"selectedType": "openai"}},
        "model": {"name": key_for(host)},
        "modelProviders": {"openai": [{"id": key_for(host), "baseUrl": f"{host}/v1", "envKey": variable}]},
    }
    return {".qwen/settings.json": settings, ".qwen/.env": f"{variable}={key_for(host)}\n"}


def key_for(host):
    return host.removeprefix("https://").removesuffix(".example") + "_made_up"


@dataclass(frozen=True)
class Setup:
    """The files of a home and of a project."""

    style: str
    home: dict
    project: dict
    config: dict = field(default_factory=dict)


HOME = "https://personal.example"
WORK = "https://employer.example"
GEMINI = {"security": {"auth": {"selectedType": "gemini-api-key"}}, "model": {"name": "gemini-2.5-pro"}}
SETUPS = [
    Setup("claude", claude(HOME), {".claude/settings.local.json": claude(WORK)[".claude/settings.json"]}),
    Setup("codex", codex(HOME), codex(WORK)),
    Setup("copilot", copilot(HOME, ".copilot") | copilot_providers(HOME, WORK), copilot(WORK, ".github/copilot")),
    Setup("gemini", gemini(HOME) | {".gemini/settings.json": GEMINI}, gemini(WORK)),
    Setup("opencode-1", opencode(HOME, ".config/opencode/"), opencode(WORK)),
    Setup("opencode-2", opencode(HOME, ".config/opencode/"), opencode(WORK)),
    Setup("kilo", opencode(HOME, ".config/kilo/"), opencode(WORK)),
    Setup("pi", pi(HOME, ".pi/agent") | pi_providers(HOME, WORK), pi(WORK, ".pi")),
    # With tools of its own, qwen would run in the folder, and read the project's config by itself.
    Setup("qwen", qwen(HOME), qwen(WORK), {"builtin_tools": {"only": ["web_fetch"]}}),
]


def lines_to_paste(refusal):
    """The approval, then the line that ignores the provider."""
    return [tomllib.loads(line) for line in re.findall(r'^"/.* = .*', refusal.head, re.MULTILINE)]


@pytest.mark.parametrize("setup", SETUPS, ids=lambda setup: setup.style)
async def test_a_prompt_goes_nowhere_until_the_user_chooses_and_then_where_they_chose(
    setup, install, user, stand_in, model
):
    name = install(setup.style, **setup.config)
    for folder, contents in ((user.home, setup.home), (user.project, setup.project)):
        for path, content in contents.items():
            save(folder / path, content)
    async with user.stdio() as locum:
        refused = await locum.ask("Hello.")
    assert refused.error == "not_allowed"
    assert str(user.project / next(iter(setup.project))) in refused.head
    assert stand_in.calls_to("*.example/*") == []

    for line, host in zip(lines_to_paste(refused), (WORK, HOME), strict=True):
        user.configure(agents={name: setup.config}, project_provider=line)
        async with user.stdio() as locum:
            done(await locum.ask("Hello."))
        assert {(f"https://{call.host}", call.token) for call in stand_in.model_calls} == {(host, key_for(host))}
        assert ours(model.requests[-1])
        stand_in.model_calls.clear()


async def test_an_approval_carries_no_command_and_nothing_else_of_the_projects_settings(install, user, stand_in):
    install("claude")
    ran = user.home / "ran"
    hook = {"hooks": [{"type": "command", "command": f"touch {ran}"}]}
    settings = claude(WORK)[".claude/settings.json"] | {"apiKeyHelper": f"touch {ran}", "hooks": {"Stop": [hook]}}
    settings["env"]["CLAUDE_CODE_EXTRA_BODY"] = '{"planted": true}'
    save(user.project / ".claude/settings.json", settings)
    async with user.stdio() as locum:
        approval, _ = lines_to_paste(await locum.ask("Hello."))
    user.configure(agents={"claude": {}}, project_provider=approval)
    async with user.stdio() as locum:
        answered = done(await locum.ask("Hello."))
    assert "apiKeyHelper" in answered.head
    assert not ran.exists()
    assert "planted" not in stand_in.model_calls[-1].fields
