"""What real agents keep of Locum's conversations: nothing once they are forgotten, and nothing in the user's way."""

import re
import sqlite3
import subprocess
from contextlib import closing

import anyio
import pytest
from habits import done
from harness import alive, until

from locum.bridge.system import files
from locum.server.audit.mock_model.script import call

pytestmark = [pytest.mark.anyio, pytest.mark.real]

SECRET = "the-walrus-is-to-be-forgotten"
# Agents unpack their own programs into these.
NOT_RECORDS = {"pkg", "node_modules"}


def files_under(folder):
    paths = [path for path in folder.rglob("*") if NOT_RECORDS.isdisjoint(path.parts)]
    return [path for path in paths if path.is_file() and not path.is_symlink()]


def holding(text, user):
    return [path for path in files_under(user.home) if text.encode() in content_of(path, user)]


def content_of(path, user):
    """Locum never rebuilds a database of the user's own, so only the rows of one count, and not its free space."""
    if path.is_relative_to(user.state) or ".db" not in path.name:
        return path.read_bytes()
    if path.suffix != ".db":
        return b""
    with closing(sqlite3.connect(path)) as database:
        tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        return str([database.execute(f'SELECT * FROM "{name}"').fetchall() for [name] in tables]).encode()


async def test_a_forgotten_conversation_and_a_spare_session_leave_nothing_and_a_kept_one_resumes(
    agent, own, user, model
):
    own(agent.style, canaries=False)
    traffic = user.home.parent / "debug.log"
    user.env["LOCUM_LOG_FILE"] = str(traffic)

    def sessions():
        return list(dict.fromkeys(re.findall(r'"result": \{.*?"sessionId": "([^"]+)"', traffic.read_text())))

    async with user.stdio("--wait", 120) as locum:
        forgotten = done(await locum.ask(f"{SECRET}\n{call('locum:search_files')}"))
        kept = done(await locum.ask("Remember the carpenter."))
        await until(lambda: len(sessions()) == 3, 60)
        processes = [locum.process, *locum.descendants()]
    await until(lambda: not alive(processes), 60)
    del user.env["LOCUM_LOG_FILE"]
    assert [path for path in holding(SECRET, user) if path.parent != user.state]

    assert (await user.json("forget", forgotten.conversation))["notes"] == []
    assert holding(SECRET, user) == []
    first, _, spare = sessions()
    named = re.compile(f"({re.escape(first)}|{re.escape(spare)})(?![0-9])")
    assert [path for path in files_under(user.home) if named.search(str(path))] == []

    async with user.stdio("--wait", 120) as locum:
        assert "note:" not in done(await locum.follow(kept, "Who was it?")).head
    assert "carpenter" in model.requests[-1].text
    assert (await user.json("forget", "--older-than", 0))["notes"] == []
    assert holding("Remember the carpenter", user) == []
    assert list(user.state.glob("agents/*")) == []


@pytest.mark.parametrize("style", ["opencode-1", "opencode-2"])
async def test_outside_a_repository_opencode_continues_the_users_own_session(style, own, user, model):
    own(style, canaries=False)
    for repository in (user.home, user.project):
        files.remove(repository / ".git")

    async def run(*words):
        alone = ["--standalone"] if style == "opencode-2" else []
        command = ["opencode", "run", *alone, *words]
        await anyio.run_process(
            command, env=user.env | {"NO_PROXY": "127.0.0.1"}, cwd=user.project, stdin=subprocess.DEVNULL
        )

    await run("Remember the carpenter.")
    async with user.stdio("--wait", 120) as locum:
        done(await locum.ask(SECRET))
    await run("-c", "Who was it?")
    [*_, request] = [each for each in model.requests if "Who was it?" in each.prompt]
    assert "carpenter" in request.text
    assert SECRET not in request.text
