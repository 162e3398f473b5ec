"""Queries that meet another process's work."""

from contextlib import closing

import pytest

from locum.server.store.database import Store
from locum.server.store.records import Conversation, Outcome

pytestmark = pytest.mark.anyio


async def test_a_conversation_that_is_forgotten_while_it_is_being_listed_is_left_out(tmp_path):
    conversation = Conversation("fake", None, "none")
    with closing(Store(tmp_path)) as store:
        turn = await store.begin_turn(conversation, "hello", Outcome())
        await store.finish_turn(turn, conversation, Outcome("done"), steps=[], answer=b"")
        listed = await store.started_by(None)
        await store.forget([conversation.id])
        assert await store.trees(listed) == []
