"""Showing, applying and undoing a conversation's changes, for a caller that may. This needs no running server."""

import os

from locum.bridge.errors import LocumError
from locum.server.changes.conversation import Applied, ConversationChanges, has_unapplied_draft
from locum.server.core import lookup
from locum.server.core.caller import Caller
from locum.server.folder.paths import enter
from locum.server.settings import Settings, users_environment
from locum.server.store.database import ALL, Store, busy_error
from locum.server.store.records import Conversation, ConversationTree

MAX_DRAFTS_NAMED = 10


class Changes:
    """The changes of all the conversations in one store."""

    def __init__(self, settings: Settings, store: Store) -> None:
        self._state_dir = settings.state_dir
        self._store = store

    async def is_unapplied(self, conversation: Conversation) -> bool:
        """Whether the conversation has a draft of its own, with changes that the folder has not got."""
        return conversation.owns_draft and await has_unapplied_draft(self._state_dir, conversation.id)

    async def unapplied_among(self, trees: list[ConversationTree]) -> set[str]:
        return {tree.conversation.id for tree in trees if await self.is_unapplied(tree.conversation)}

    async def find(self, caller: Caller, name: str) -> Conversation:
        """A review has no changes of its own, so after one `last` means the draft that was reviewed."""
        conversation = await lookup.find(self._store, caller, name)
        if name.strip() == lookup.LAST and conversation.draft and not caller.is_sub_agent:
            return await lookup.owner_of_draft(self._store, conversation.draft)
        return conversation

    async def find_to_apply(self, caller: Caller, name: str) -> Conversation:
        """When several agents were asked at once, which of them is `last` is chance."""
        if name.strip() == lookup.LAST:
            conversations = await lookup.newest(self._store, caller, ALL)
            waiting = [each for each in conversations if await self.is_unapplied(each)]
            if len(waiting) > 1:
                drafts = ", ".join(f"{each.id} ({each.agent})" for each in waiting[-MAX_DRAFTS_NAMED:])
                raise LocumError("bad_input", f"{len(waiting)} drafts are unapplied: {drafts}.", "Name one by its id.")
        return await self.find(caller, name)

    async def diff(self, caller: Caller, conversation: Conversation) -> bytes:
        if not conversation.folder:
            return b""
        return await self._of(caller, conversation).diff()

    async def apply(self, caller: Caller, conversation: Conversation, *, markers: bool = False) -> Applied:
        await self._require_idle(conversation)
        return await self._of(caller, conversation).apply(markers=markers)

    async def undo(self, caller: Caller, conversation: Conversation) -> Applied:
        await self._require_idle(conversation)
        return await self._of(caller, conversation).undo()

    async def _require_idle(self, conversation: Conversation) -> None:
        if (await self._store.last_turn(conversation.id)).outcome.status == "running":
            raise busy_error(conversation.id)

    def _of(self, caller: Caller, conversation: Conversation) -> ConversationChanges:
        if not conversation.folder:
            raise LocumError("bad_input", f"{conversation.id} has no folder, so it changed nothing.", "Check the id.")
        if conversation.draft and not conversation.owns_draft:
            advice = "show_changes shows that draft." if caller.is_sub_agent else f"Name {conversation.draft} instead."
            raise LocumError("bad_input", f"{conversation.id} works in the draft of {conversation.draft}.", advice)
        if not caller.draft and not os.path.isdir(conversation.folder):
            cause = f"The folder of {conversation.id}, {conversation.folder}, is gone."
            raise LocumError("bad_input", cause, "Make it again, or move it back. The changes are kept.")
        folder = enter(caller.roots, conversation.folder)
        return ConversationChanges(
            folder, state_dir=self._state_dir, env=users_environment(), conversation=conversation.id
        )
