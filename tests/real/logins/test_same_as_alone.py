"""An agent reaches the same account, endpoint, model, effort and proxy through Locum as it does alone."""

import json
import re
from dataclasses import dataclass, field

import pytest
from habits import done, ours
from logins.accounts import run_alone, save

pytestmark = [pytest.mark.anyio, pytest.mark.real]

PROXY_VARIABLES = ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy", "NO_PROXY"]


@dataclass(frozen=True)
class Setup:
    """Files in a home, and variables. PROXY is the stand-in, and INSIDE is the scripted model, reached directly."""

    style: str
    name: str
    files: dict
    env: dict = field(default_factory=dict)
    sets_proxy: bool = False
    """The files name the proxy, and the environment does not."""


GATEWAY = "https://gateway.example/v1"
CLAUDE = ".claude/settings.json"
CLAUDE_GATEWAY = {"ANTHROPIC_BASE_URL": "https://gateway.example", "ANTHROPIC_API_KEY": "made-up-key"}
CODEX = ".codex/config.toml"
CODEX_GATEWAY = {"name": "Gateway", "base_url": GATEWAY, "wire_api": "responses"}
OPENCODE = ".config/opencode/opencode.json"
VARIANTS = {"reasoning": True, "variants": {name: {"reasoningEffort": name} for name in ("low", "high")}}
OPENCODE_PROVIDERS = {
    "provider": {
        name: {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"https://{name}.example/v1", "apiKey": f"made-up-{name}-key"},
            "models": {"small": VARIANTS, "large": VARIANTS},
        }
        for name in ("home", "work")
    }
}
RECENT = {"recent": [{"providerID": "gone", "modelID": "large"}, {"providerID": "work", "modelID": "large"}]}


PROXIES = {"HTTP_PROXY": "PROXY", "HTTPS_PROXY": "PROXY", "NO_PROXY": "localhost"}
CLAUDE_EFFORT = {"model": "sonnet", "modelSettings": {"claude-sonnet-5-5": {"effortLevel": "low"}}}
TOKEN_COMMAND = {"command": "sh", "args": ["-c", "cat $HOME/.cloud/token"]}
HIGH = {"model": "work/large", "variant": "high"}


def codex(**provider):
    gateway = CODEX_GATEWAY | provider
    return {"model_provider": "gateway", "model_reasoning_effort": "high", "model_providers": {"gateway": gateway}}


def opencode(name, config, *, files=None, env=None, versions=(1, 2)):
    """BARE takes the quotes from around a value."""
    document = OPENCODE_PROVIDERS | {"model": "home/small"} | config
    text = json.dumps({key: value for key, value in document.items() if value})
    text = text.replace('"BARE ', "").replace(' BARE"', "")
    return [Setup(f"opencode-{version}", name, {OPENCODE: text} | (files or {}), env or {}) for version in versions]


SETUPS = [
    Setup(
        "claude",
        "a proxy, and a gateway that is exempt from it",
        {CLAUDE: {"env": CLAUDE_GATEWAY | PROXIES | {"ANTHROPIC_BASE_URL": "INSIDE"}}},
        sets_proxy=True,
    ),
    Setup("claude", "an effort for one model", {CLAUDE: {"env": CLAUDE_GATEWAY} | CLAUDE_EFFORT}),
    Setup(
        "codex",
        "a proxy and a key in its env file",
        {
            CODEX: codex(env_key="DESK_KEY"),
            ".codex/.env": "HTTP_PROXY=PROXY\nHTTPS_PROXY=${HTTP_PROXY}\nNO_PROXY=localhost\nDESK_KEY='made-up'\n",
        },
        sets_proxy=True,
    ),
    Setup(
        "codex",
        "a command that reads a token in the home",
        {CODEX: codex(auth=TOKEN_COMMAND), ".cloud/token": "made-up-cloud-token"},
    ),
    Setup(
        "copilot",
        "a proxy in its settings",
        {
            ".copilot/settings.json": {"proxyUrl": "PROXY", "model": "gateway/large"},
            ".copilot/providers.json": {
                "providers": [{"name": "gateway", "type": "openai", "baseUrl": GATEWAY, "apiKey": "made-up-key"}],
                "models": [{"id": name, "provider": "gateway"} for name in ("small", "large")],
            },
        },
        env={"COPILOT_OFFLINE": "true"},
        sets_proxy=True,
    ),
    Setup(
        "gemini",
        "a proxy in its env file, and a gateway that is exempt from it",
        {
            ".gemini/settings.json": {
                "security": {"auth": {"selectedType": "gemini-api-key"}},
                "model": {"name": "gemini-2.5-pro"},
            },
            ".gemini/.env": "HTTP_PROXY=PROXY\nHTTPS_PROXY=PROXY\nNO_PROXY=localhost\n"
            "GOOGLE_GEMINI_BASE_URL=INSIDE\nGEMINI_API_KEY=made-up-key\n",
        },
        env={"GEMINI_CLI_TRUST_WORKSPACE": "true"},
        sets_proxy=True,
    ),
    Setup(
        "goose",
        "a provider of the user's own",
        {
            ".config/goose/config.yaml": {"GOOSE_PROVIDER": "desk", "GOOSE_MODEL": "large"},
            ".config/goose/custom_providers/desk.json": {
                "name": "desk",
                "display_name": "Desk",
                "engine": "openai",
                "api_key_env": "DESK_KEY",
                "base_url": f"{GATEWAY}/chat/completions",
                "models": [{"name": "large", "context_limit": 100_000}],
            },
        },
        env={"DESK_KEY": "made-up-key", "GOOSE_DISABLE_KEYRING": "1"},
    ),
    Setup(
        "qwen",
        "a proxy in its env file, and a gateway that is exempt from it",
        {
            ".qwen/settings.json": {"$version": 4, "security": {"auth": {"selectedType": "openai"}}},
            ".qwen/.env": "HTTP_PROXY=PROXY\nHTTPS_PROXY=PROXY\nNO_PROXY=localhost\n"
            "OPENAI_BASE_URL=INSIDE/v1\nOPENAI_API_KEY=made-up-key\nOPENAI_MODEL=large\n",
        },
        sets_proxy=True,
    ),
    Setup(
        "kilo",
        "the model and variant of its default agent",
        {".config/kilo/kilo.json": OPENCODE_PROVIDERS | {"model": "home/small", "agent": {"code": HIGH}}},
    ),
    Setup(
        "kimi",
        "a gateway behind the proxy",
        {
            ".kimi-code/config.toml": {
                "default_model": "large",
                "providers": {"gateway": {"type": "openai", "base_url": GATEWAY, "api_key": "made-up-key"}},
                "models": {"large": {"provider": "gateway", "model": "large", "max_context_size": 100_000}},
            }
        },
    ),
    Setup(
        "pi",
        "a gateway behind the proxy, and an effort",
        {
            ".pi/agent/settings.json": {"defaultProvider": "desk", "defaultModel": "b", "defaultThinkingLevel": "high"},
            ".pi/agent/models.json": {
                "providers": {
                    "desk": {
                        "baseUrl": GATEWAY,
                        "api": "openai-completions",
                        "apiKey": "made-up-key",
                        "models": [{"id": "a"}, {"id": "b", "reasoning": True}],
                    }
                }
            },
        },
    ),
    *opencode("the model and variant of its build agent", {"agent": {"build": HIGH}}),
    *opencode(
        "another default agent, in a Markdown file",
        {"default_agent": "mine", "agent": {"build": {"model": "work/small"}}},
        files={".config/opencode/agents/mine.md": "---\nmode: primary\nmodel: work/large\nvariant: high\n---\nWork.\n"},
    ),
    *opencode(
        "variables inside and outside quotes, and no effort",
        {"model": "{env:MY_MODEL}", "snapshot": "BARE {env:SNAPSHOT} BARE"},
        env={"MY_MODEL": "work/large", "SNAPSHOT": "false"},
    ),
    *opencode("options of its build agent", {"agent": {"build": {"reasoningEffort": "high"}}}, versions=[1]),
    *opencode("only a recent model", {"model": None}, files={".local/state/opencode/model.json": RECENT}, versions=[1]),
    *opencode("a model as an object", {"model": HIGH | {"providerID": "work", "model": "large"}}, versions=[2]),
    *opencode("a variant in a model's name", {"agents": {"build": {"model": "work/large#high"}}}, versions=[2]),
]


@dataclass(frozen=True)
class Arrival:
    """How a prompt reached the model."""

    proxied_to: str | None
    key: str
    model: str
    effort: str | None


def take_arrival(stand_in, model):
    """How the last prompt arrived. The record is then cleared for the next."""
    request = [request for request in model.requests if request.tools][-1]
    address = stand_in.model_calls[-1].address if stand_in.model_calls else None
    stand_in.model_calls.clear()
    model.requests.clear()
    return Arrival(proxied_to=address, key=request.key, model=request.model, effort=request.effort)


@pytest.mark.parametrize("setup", SETUPS, ids=lambda setup: f"{setup.style}: {setup.name}")
@pytest.mark.timeout(400)
async def test_a_prompt_arrives_as_it_does_without_locum(setup, install, user, stand_in, model):
    install(setup.style)
    for name, content in setup.files.items():
        path = user.home / name
        save(path, content)
        text = path.read_text().replace("INSIDE", model.url.replace("127.0.0.1", "localhost"))
        path.write_text(re.sub(r"\bPROXY\b", stand_in.url, text))
    user.env |= setup.env
    if setup.sets_proxy:
        user.env = {name: value for name, value in user.env.items() if name not in PROXY_VARIABLES}

    await run_alone(user, setup.style)
    alone = take_arrival(stand_in, model)
    async with user.stdio() as locum:
        done(await locum.ask("Hello."))
    assert ours(model.requests[-1])
    assert stand_in.calls_to("127.0.0.1*") == []
    assert take_arrival(stand_in, model) == alone


async def test_opencode_1_with_only_providers_is_refused_rather_than_sent_to_its_hosted_model(install, user, stand_in):
    install("opencode-1")
    save(user.home / OPENCODE, OPENCODE_PROVIDERS)
    user.env["OPENCODE_API_KEY"] = "made-up-key"
    async with user.stdio() as locum:
        refused = await locum.ask("Say walnut.")
    assert "no default model" in refused.head
    assert not any(call.holds("walnut") for call in stand_in.calls)


async def test_kilo_which_cannot_leave_the_effort_unset_names_the_one_that_it_uses(install, user, model):
    install("kilo")
    save(user.home / ".config/kilo/kilo.json", OPENCODE_PROVIDERS | {"model": "work/large"})
    async with user.stdio() as locum:
        answered = done(await locum.ask("Hello."))
    assert f"uses {model.requests[-1].effort!r}" in answered.head
