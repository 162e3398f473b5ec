"""What real agents keep of Locum's conversations: nothing once they are forgotten, and nothing in the user's way."""

import re
import sqlite3
import subprocess
from contextlib import closing
from types import SimpleNamespace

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


@pytest.fixture(scope="module")
async def seen(agent, user_of):
    """What is on disk as one conversation is forgotten, and then a second one that was resumed in between."""
    seen = SimpleNamespace()
    async with user_of(agent, canaries=False) as (user, model, _):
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
        seen.forgotten_session, _, seen.spare_session = sessions()
        seen.agents_records = [path for path in holding(SECRET, user) if path.parent != user.state]

        seen.notes = (await user.json("forget", forgotten.conversation))["notes"]
        seen.holding_forgotten = holding(SECRET, user)
        seen.files = files_under(user.home)

        async with user.stdio("--wait", 120) as locum:
            seen.resumed = await locum.follow(kept, "Who was it?")
        seen.resumed_request = model.requests[-1]

        seen.last_notes = (await user.json("forget", "--older-than", 0))["notes"]
        seen.holding_kept = holding("Remember the carpenter", user)
        seen.private_dirs = list(user.state.glob("agents/*"))
    return seen


def named_after(session, paths):
    return [path for path in paths if re.search(f"{re.escape(session)}(?![0-9])", str(path))]


async def test_a_forgotten_conversation_leaves_nothing(seen):
    assert seen.agents_records
    assert seen.notes == []
    assert seen.holding_forgotten == []
    assert named_after(seen.forgotten_session, seen.files) == []


async def test_a_spare_session_leaves_no_file(seen):
    assert named_after(seen.spare_session, seen.files) == []


async def test_a_conversation_resumes_after_another_is_forgotten(seen):
    assert "note:" not in done(seen.resumed).head
    assert "carpenter" in seen.resumed_request.text


async def test_once_every_conversation_is_forgotten_no_private_directory_is_left(seen):
    assert seen.last_notes == []
    assert seen.holding_kept == []
    assert seen.private_dirs == []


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
