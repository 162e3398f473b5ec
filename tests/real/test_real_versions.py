"""Real agents as users have them: older, behind a wrapper or a version manager, or with no HTTP for MCP servers."""

import shlex

import pinned
import pytest
from habits import CALLER_TOOLS, READING_TOOLS, built_in, done, ours
from harness import until
from programs import odd, program

from locum.bridge.style import loader
from locum.server.audit.mock_model.script import call

pytestmark = [pytest.mark.anyio, pytest.mark.real]

PROOF = "our tools work"
READ_PROOF = call("locum:read_file", path="proof.txt")


@pytest.fixture(autouse=True)
def proof_and_empty_cache(user):
    (user.project / "proof.txt").write_text(PROOF)
    user.env["LOCUM_CACHE_DIR"] = str(user.home.parent / "cache")


def put_first(user, folder):
    user.env["PATH"] = f"{folder}:{user.env['PATH']}"


async def ask_for_proof(user):
    async with user.stdio("--wait", 170) as locum:
        result = done(await locum.ask(READ_PROOF))
    assert PROOF in result.answer
    return result


@pytest.mark.parametrize("style", pinned.OLDER)
async def test_an_older_version_answers_by_itself_with_our_tools(style, own, user, model):
    planted = own(style)
    put_first(user, pinned.older_bin(style))
    result = await ask_for_proof(user)
    assert "note:" not in result.head
    assert planted.leaks(model.requests) == []
    for request in model.requests:
        assert built_in(request) == set()
        assert ours(request) == CALLER_TOOLS | READING_TOOLS


async def test_a_copy_that_leaks_gives_way_to_the_verified_one_in_the_cache(own, user, model, agent_bins):
    planted = own("goose")
    script = '[ "$1" = --version ] && echo 9.0.0 && exit\nunset CONTEXT_FILE_NAMES EXTENSIONS\n'
    put_first(user, program(user.home / "bin/goose", f'{script}exec {agent_bins["goose"]}/goose "$@"').parent)
    pinned.lend("goose", user.env["LOCUM_CACHE_DIR"])
    result = await ask_for_proof(user)
    assert "note: goose 9.0.0 was not given the prompt" in result.head
    assert f"verified copy, {loader.built_in()['goose'].verified[0]}, was used" in result.head
    assert planted.leaks(model.requests) == []
    assert not any(map(built_in, model.requests))


async def test_codex_runs_where_node_is_a_shim_that_needs_the_home(own, user, agent_bins):
    own("codex", canaries=False)
    (user.home / ".config/mise").mkdir()
    (user.home / ".config/mise/node").write_text(str(agent_bins["node"]))
    shim = 'exec "$(cat "${MISE_CONFIG_DIR:-$HOME/.config/mise}/node")/node" "$@"'
    put_first(user, program(user.home / ".local/share/mise/shims/node", shim).parent)
    await ask_for_proof(user)


@pytest.mark.parametrize("version", ["verified", "audited"])
async def test_codex_runs_behind_a_wrapper_that_needs_the_home(version, own, user, agent_bins):
    own("codex", canaries=False)
    (user.home / "apps").mkdir()
    (user.home / "apps/codex").symlink_to(agent_bins["codex"] if version == "verified" else pinned.older_bin("codex"))
    put_first(user, program(user.home / "bin/codex-acp", 'exec "$HOME/apps/codex/codex-acp" "$@"').parent)
    await ask_for_proof(user)


async def test_opencode_is_upgraded_behind_an_unchanged_wrapper(own, user, model, agent_bins):
    planted = own("opencode-1", "opencode-2")
    choice = user.home.parent / "choice"
    # The wrapper spells out no path of the program, so no file shows that it has changed.
    wrapper = f'cd {shlex.quote(str(choice.parent))}; folder=$(cat choice); cd "$OLDPWD"; exec "$folder/opencode" "$@"'
    put_first(user, program(user.home / "bin/opencode", wrapper).parent)
    user.configure(agents={"opencode": {}}, idle_timeout=0.01)
    choice.write_text(str(agent_bins["opencode-1"]))
    async with user.stdio("--wait", 170) as locum:
        assert PROOF in done(await locum.ask(READ_PROOF)).answer
        await until(lambda: not locum.descendants(), 60)
        choice.write_text(str(agent_bins["opencode-2"]))
        assert PROOF in done(await locum.ask(READ_PROOF)).answer
    assert planted.leaks(model.requests) == []
    assert not any(map(built_in, model.requests))


async def test_claude_waits_for_a_long_command_although_the_user_sends_those_to_the_background(own, user):
    own("claude", canaries=False, allow="shell", sandbox={"enabled": False})
    user.env |= {"CLAUDE_AUTO_BACKGROUND_TASKS": "1", "CLAUDE_CODE_MCP_AUTO_BACKGROUND_MS": "100"}
    async with user.stdio("--wait", 170) as locum:
        result = done(await locum.ask(call("locum:run_command", command="sleep 2; cat proof.txt"), access="shell"))
    assert PROOF in result.answer


@pytest.mark.parametrize("style", ["claude", "codex"])
async def test_an_agent_that_declares_no_http_gets_our_tools_over_stdio(style, own, user, model, agent_bins):
    command = agent_bins[style] / loader.built_in()[style].acp.command
    own(style, canaries=False, config=odd("no_http", [command]))
    await ask_for_proof(user)
    assert ours(model.requests[-1]) == CALLER_TOOLS | READING_TOOLS
