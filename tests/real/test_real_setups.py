"""The less usual ways in which users set up a login, a provider or a model."""

import json

import anyio
import pytest
from habits import amend, built_in, done

from locum.bridge.system import files

pytestmark = [pytest.mark.anyio, pytest.mark.real]


async def test_copilot_with_a_provider_in_variables_takes_any_model_unconfirmed(own, user, model):
    own("copilot", canaries=False)
    for name in ("providers.json", "settings.json"):
        (user.home / ".copilot" / name).unlink()
    user.env |= {"COPILOT_PROVIDER_BASE_URL": f"{model.url}/v1", "COPILOT_MODEL": "from-a-variable"}
    async with user.stdio() as locum:
        listed = done(await locum.call("list_models", agent="copilot"))
        results = [done(await locum.ask("Hello.", model=name)) for name in (None, "any-id")]
    assert listed.model == "from-a-variable"
    assert listed.models == []
    assert [request.model for request in model.requests] == ["from-a-variable", "any-id"]
    assert "model: any-id (unconfirmed)" in results[1].head


async def test_copilots_plain_text_login_travels_in_a_variable_and_is_written_nowhere(own, user):
    own("copilot", canaries=False)
    token, config = "gho_made_up_plain_text_token", user.home / ".copilot/config.json"
    account = {"host": "https://github.com", "login": "someone"}
    login = {"lastLoggedInUser": account, "authTokens": {"https://github.com:someone:github": {"token": token}}}
    config.write_text("// Managed by copilot.\n" + json.dumps(login))
    async with user.stdio() as locum:
        done(await locum.ask("Hello."))
        processes = [process for process in locum.descendants() if "--acp" in process.cmdline()]
        assert {process.environ().get("COPILOT_GITHUB_TOKEN") for process in processes} - {None} == {token}
        assert token not in str([process.cmdline() for process in processes])
    files = [path for path in user.home.rglob("*") if path.is_file() and "pkg" not in path.parts]
    assert [path for path in files if token.encode() in path.read_bytes()] == [config]


async def test_a_profile_that_codex_no_longer_reads_fails_rather_than_reach_another_provider(own, user, model):
    own("codex", canaries=False)
    config = user.home / ".codex/config.toml"
    amend(config, profile="deep", profiles={"deep": {"model": "gpt-6.2-sol"}})
    async with user.stdio() as locum:
        failed = await locum.ask("Hello.")
        assert failed.is_error
        assert model.requests == []
        assert 'legacy `profile = "deep"` config is no longer supported' in failed.text
        amend(config, profile=None, model_reasoning_effort="high")
        done(await locum.ask("Hello."))
    assert [(request.model, request.effort) for request in model.requests] == [("gpt-6.1-sol", "high")]


async def test_codex_uses_the_users_own_catalog_and_fails_if_it_cannot_be_read(own, user, model):
    own("codex", canaries=False)
    catalog = user.home / ".codex/models.json"
    async with user.stdio() as locum:
        done(await locum.ask("Hello."))
        [copy] = user.state.glob("agents/*/catalog.json")
        [usual] = [each for each in files.read(copy)["models"] if each["slug"] == "gpt-6.1-sol"]
        catalog.write_text(json.dumps({"models": [usual | {"slug": "mine", "apply_patch_tool_type": "freeform"}]}))
        amend(user.home / ".codex/config.toml", model="mine", model_catalog_json="models.json")
        listed = done(await locum.call("list_models", agent="codex"))
        done(await locum.ask("Hello."))
        catalog.write_text("not a catalog")
        failed = await locum.ask("Hello.")
    assert [each["id"] for each in listed.models] == ["mine"]
    assert [request.model for request in model.requests] == ["gpt-6.1-sol", "mine"]
    assert built_in(model.requests[-1]) == set()
    assert failed.error == "not_isolated"
    assert "catalog" in failed.text


@pytest.mark.parametrize("style", ["opencode-1", "opencode-2"])
async def test_opencode_finds_a_key_in_a_relative_file_or_in_its_stored_login(style, own, user, model):
    own(style, canaries=False)
    config = user.home / ".config/opencode/opencode.json"
    provider = files.read(config)["provider"]
    provider["scripted"]["options"]["apiKey"] = "{file:./key.txt}"
    amend(config, provider=provider)
    async with user.stdio() as locum:
        for key in ("made-up-first", "made-up-second"):
            config.with_name("key.txt").write_text(key)
            done(await locum.ask("Hello."))
            assert model.requests[-1].key == key
        del provider["scripted"]["options"]["apiKey"]
        amend(config, provider=provider)
        for key in ("made-up-third", "made-up-fourth"):
            await log_in(style, user, key)
            done(await locum.ask("Hello."))
            assert model.requests[-1].key == key


async def log_in(style, user, key):
    """Version 1 keeps its logins in a file, and version 2 in its database."""
    if style == "opencode-1":
        amend(user.home / ".local/share/opencode/auth.json", scripted={"type": "api", "key": key})
        return
    login = {"id": f"cred_{key}", "integrationID": "scripted", "label": key, "value": {"type": "key", "key": key}}
    logins = json.dumps([login | {"active": True}]).encode()
    for words in (["import"], ["switch", "scripted", key]):
        await anyio.run_process(["opencode", "auth", *words, "--standalone"], input=logins, env=user.env, cwd=user.home)


async def test_opencode_takes_an_effort_that_closely_follows_the_choice_of_a_model(own, user, model):
    own("opencode-2", canaries=False)
    async with user.stdio() as locum:
        for _ in range(15):  # About one in four reports is overwritten.
            done(await locum.ask("Hello.", model="scripted/scripted-large", effort="high"))
    assert {(request.model, request.effort) for request in model.requests} == {("scripted-large", "high")}
