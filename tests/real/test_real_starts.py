"""Real agents that start beside another copy of themselves."""

import sqlite3
from contextlib import closing

import pytest
from habits import done
from harness import until

from locum.server.audit.mock_model.script import say

pytestmark = [pytest.mark.anyio, pytest.mark.real]


async def test_opencode_2_answers_though_another_copy_is_creating_its_database(own, user):
    own("opencode-2", canaries=False)
    data = user.home / ".local/share/opencode"
    data.mkdir(parents=True, exist_ok=True)
    log = data / "log/opencode.log"
    async with user.stdio() as locum:
        with closing(sqlite3.connect(data / "opencode.db")) as other_copy:
            other_copy.execute("BEGIN EXCLUSIVE")
            asked = await locum.ask(say("here"), wait=0)
            await until(lambda: log.exists() and "database is locked" in log.read_text(), seconds=60)
        assert done(await locum.get(asked, wait=120)).answer == "here"
