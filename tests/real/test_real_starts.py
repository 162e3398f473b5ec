"""How real agents start, and what they start."""

import json
import os
import re
import sqlite3
from contextlib import closing

import pytest
from habits import done
from harness import until

from locum.server.audit.mock_model.script import say

pytestmark = [pytest.mark.anyio, pytest.mark.real]

NOTE_PROGRAMS = """
const {prototype} = require('node:child_process').ChildProcess;
const {spawn} = prototype;
prototype.spawn = function (options) {
  const words = [...options.args, ...options.envPairs.filter((pair) => pair.startsWith('NODE_OPTIONS='))];
  require('node:fs').appendFileSync(process.env.HOME + '/started', words.join(' ') + '\\n');
  return spawn.call(this, options);
};
"""


@pytest.mark.parametrize(("style", "name"), [("opencode-2", "opencode"), ("opencode-1", "opencode"), ("kilo", "kilo")])
async def test_an_agent_answers_though_another_copy_is_creating_its_database(own, user, style, name):
    own(style, canaries=False)
    data = user.home / ".local/share" / name
    data.mkdir(parents=True, exist_ok=True)
    log = user.home / "debug.log"
    user.env["LOCUM_LOG_FILE"] = str(log)
    async with user.stdio() as locum:
        with closing(sqlite3.connect(data / f"{name}.db")) as other_copy:
            other_copy.execute("BEGIN EXCLUSIVE")
            asked = await locum.ask(say("here"), wait=0)
            await until(lambda: log.read_text().count(f"starting {name}#1") > 1, seconds=90)
        assert done(await locum.get(asked, wait=120)).answer == "here"


async def test_claude_checks_its_login_only_when_asked_and_with_no_key_on_a_command_line(own, user, model):
    own("claude", canaries=False)
    env = {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_CUSTOM_HEADERS": "X-Key: made-up-secret"}
    settings = user.home / ".claude/settings.json"
    settings.write_text(json.dumps({"env": env, "apiKeyHelper": "echo from-a-helper"}))
    (user.home / "note.cjs").write_text(NOTE_PROGRAMS)
    user.env["NODE_OPTIONS"] = f"--require {user.home}/note.cjs"
    started = user.home / "started"
    async with user.stdio() as locum:
        first = done(await locum.ask(say("here")))
        done(await locum.follow(first, say("again")))
        assert "auth status" not in started.read_text()
        settings.write_text(json.dumps({"env": env}))  # Without a login, a session does not tell who pays.
        await locum.call("list_models", agent="claude")
    assert "auth status" in started.read_text()
    assert "made-up-secret" not in started.read_text()
    assert set(re.findall("NODE_OPTIONS=(.*)", started.read_text())) == {user.env["NODE_OPTIONS"]}
    assert list(user.state.rglob("settings-*.json")) == []


async def test_claude_removes_the_settings_that_a_killed_adapter_left_and_no_others(own, user):
    own("claude", canaries=False)
    async with user.stdio() as locum:
        done(await locum.ask(say("here")))
    [directory] = user.state.glob("agents/claude-*")
    of_ended, of_running = (directory / f"settings-{pid}-x.json" for pid in (locum.process.pid, os.getpid()))
    of_ended.touch()
    of_running.touch()
    assert (await user.run("ask", say("again"))).returncode == 0
    assert list(directory.glob("settings-*.json")) == [of_running]
