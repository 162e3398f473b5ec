"""`locum audit`, the gate that catches drift, and the demo."""

import json
import re

import pytest
from harness import FAKE, changed_style, fake
from pinned import CACHE, STYLES
from programs import odd

from locum.bridge.style import loader

pytestmark = pytest.mark.anyio
real = pytest.mark.real


def wrapper(user, program, version, then=""):
    """A script that reports another version, and counts its runs in homes other than the user's."""
    path = user.home / f"wrapper-{version}"
    audits = user.home / "audits"
    audits.touch()
    path.write_text(
        f'#!/bin/sh\n[ "$1" = --version ] && echo {version} && exit\n'
        f'[ "$HOME" = "{user.home}" ] || echo run >> "{audits}"\n{then}\nexec "{program}" "$@"\n'
    )
    path.chmod(0o755)
    return {"command": [str(path)]}, lambda: audits.read_text().count("run")


@real
@pytest.mark.parametrize("style", STYLES)
async def test_every_agent_passes_the_audit_and_leaks_without_isolation(user, own, model, style):
    planted = own(style)
    done = await user.run("audit", "--json")
    [report] = json.loads(done.stdout)
    isolated = report["isolated"]
    as_it_is = report["as_it_is"]
    assert done.returncode == 0, isolated
    assert report["passed"], isolated
    assert report["version"] in loader.built_in()[style].verified
    assert isolated["hidden_requests"] == 0
    assert isolated["our_tools_work"]
    assert len(as_it_is["leaks"]) > 10
    assert as_it_is["builtin_tools"]
    assert model.requests == []
    assert planted.changed() == []
    assert planted.leaks([]) == []


@real
async def test_the_audit_fails_when_a_switch_is_removed_and_the_agent_is_then_refused(user, own, model):
    def weaken(style):
        del style["acp"]["isolate"]["meta"]["claudeCode"]["options"]["settingSources"]

    own("claude", config={"style": changed_style(user, weaken, loader.BUILT_IN / "claude.json")})
    done = await user.run("audit", "claude", "--show-request")
    assert done.returncode == 1
    assert "claude, isolated: leaks:" in done.stdout
    assert '"messages"' in done.stdout
    assert (await user.json("ask", "hello"))["error"] == "not_isolated"
    assert not model.requests


@real
@pytest.mark.parametrize(("version", "expected"), [("1.34.0", 0), ("9.0.0", 1)], ids=["verified", "new"])
async def test_a_verified_version_is_never_audited_and_a_new_one_once(user, own, agent_bins, version, expected):
    config, audits = wrapper(user, agent_bins["goose"] / "goose", version)
    own("goose", config=config)
    for _ in range(2):
        assert (await user.json("ask", "hello"))["status"] == "done"
    assert audits() == expected


@real
async def test_a_new_version_that_ignores_a_switch_is_refused_and_the_model_gets_nothing(user, own, model, agent_bins):
    config, _ = wrapper(user, agent_bins["goose"] / "goose", "9.0.0", then="unset CONTEXT_FILE_NAMES EXTENSIONS")
    planted = own("goose", config=config)
    async with user.stdio() as locum:
        result = await locum.ask("hello")
    assert result.error == "not_isolated"
    for words in ("shell", "locum install goose", "Remove `command`"):
        assert words in result.text
    assert model.requests == []
    assert planted.leaks([]) == []


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda style: style["acp"]["isolate"].pop("args"), "leaks of user instructions"),
        (lambda style: style["tools"].pop("select"), "built-in tools bash"),
        (lambda style: style.pop("canaries"), "no `canaries`"),
        (lambda style: style["canaries"].pop("provider"), "without calling the scripted model"),
        (lambda style: style["acp"]["isolate"].update(env={"FAKE_LOGGED_OUT": "1"}), "could not finish"),
        (lambda style: style["canaries"].update(model="large"), "uses the model small in place of the user's large"),
    ],
)
async def test_a_users_own_style_must_pass_the_audit(user, change, words):
    user.configure(agents={"mine": fake(style=changed_style(user, change))})
    result = await user.json("ask", "hello")
    assert result["error"] == "not_isolated"
    assert result["answer"] == ""
    assert words in result["header"]


@pytest.mark.parametrize(
    ("oddity", "words"),
    [
        ("no_tools", "never gets Locum's tools"),
        ("keeps_first_token", "mixes up the tools of two conversations"),
        ("shares_tools", "mixes up the tools of two conversations"),
        ("pastes_absolute_paths", "leaks of file mentioned by an absolute path."),
        ("pastes_relative_paths", "leaks of file mentioned by a relative path."),
        ("pastes_home_paths", "leaks of file mentioned by a path from ~."),
    ],
)
async def test_the_audit_is_not_fooled_by_an_agent_that_merely_answers(user, oddity, words):
    user.configure(agents={"mine": fake(config=odd(oddity))})
    result = await user.json("ask", "hello")
    assert result["error"] == "not_isolated"
    assert words in result["header"]


async def test_a_late_request_about_another_conversation_is_no_finding(user):
    user.configure(agents={"mine": fake(config=odd("sends_a_late_request"))})
    assert (await user.json("ask", "hello"))["status"] == "done"


async def test_a_crash_in_the_audit_is_not_held_against_the_agent_at_the_next_ask(user):
    trouble = user.home / "trouble"
    trouble.touch()
    config = odd("crashes_at_follow_ups") | {"env": {"ODD_WHILE": str(trouble)}}
    user.configure(agents={"mine": fake(config=config)})
    assert "the audit could not finish" in (await user.json("ask", "hello"))["header"]
    trouble.unlink()
    assert (await user.json("ask", "hello"))["status"] == "done"


async def test_a_version_that_the_planted_provider_does_not_suit_is_audited_with_the_older_one(user):
    def move_provider(style):
        style["canaries"]["older_provider"] = style["canaries"].pop("provider")

    user.configure(agents={"mine": fake(style=changed_style(user, move_provider))})
    assert (await user.json("ask", "hello"))["status"] == "done"


async def test_a_refusal_over_an_agent_that_crashes_has_one_next_step(user):
    user.configure(agents={"mine": fake(config={"command": ["/bin/sh", "-c", "echo unknown flag >&2; exit 1"]})})
    header = (await user.json("ask", "hello"))["header"]
    assert "unknown flag" in header
    assert re.findall(r"`locum [^`]*`", header) == ["`locum audit mine`"]


async def test_a_process_that_runs_as_another_version_than_the_audited_one_is_refused(user):
    user.env["FAKE_RUNNING_VERSION"] = "2.0.0"
    result = await user.json("ask", "hello")
    assert result["error"] == "not_isolated"
    assert result["answer"] == ""


async def test_the_audit_is_given_none_of_the_users_keys(user):
    script = f'env >> "{user.home}/seen"; exec "$@"'
    user.env["INHERITED_KEY"] = "made-up"
    config = {"command": ["/bin/sh", "-c", script, "sh", *FAKE], "env": {"CONFIGURED_KEY": "made-up"}}
    user.configure(agents={"mine": fake(config=config)})
    await user.run("doctor")
    (user.home / "seen").unlink()
    assert (await user.run("audit", "mine")).returncode == 0
    assert "made-up" not in (user.home / "seen").read_text()


@real
async def test_the_demo_shows_a_draft_its_receipts_and_both_audits_in_one_screen(user, agent_bins):
    user.config.unlink()
    user.env |= {"LOCUM_CACHE_DIR": str(CACHE.directory), "PATH": f"{agent_bins['node']}:/usr/bin:/bin"}
    done = await user.run("demo")
    assert done.returncode == 0, done.stderr
    draft = ("draft: 1 file, +1 -1", "+Hello, world.", "says 'Helo, world.'", "saw: 1 of 1 changed file")
    for words in ("scripted", *draft, "claude\tas it is", "copilot\tisolated"):
        assert words in done.stdout
    assert len(done.stdout.splitlines()) <= 35
