"""What the commands that name a stored conversation have in common."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import typer

from locum.server.core import lookup
from locum.server.core.applying import Changes
from locum.server.core.caller import Caller, as_roots, top_level_caller
from locum.server.settings import Settings, load_settings
from locum.server.store.database import Store
from locum.server.store.records import Conversation

ID_HELP = "A conversation's id, the start of one, or `last` for the newest in this folder."
ConversationId = Annotated[str, typer.Argument(metavar="ID", help=ID_HELP)]


@dataclass(frozen=True)
class StoredConversations:
    """The user's store, opened without starting a server."""

    settings: Settings
    store: Store
    caller: Caller

    @property
    def changes(self) -> Changes:
        return Changes(self.settings, self.store)

    def caller_for(self, conversation: Conversation) -> Caller:
        return with_folder_of(conversation, self.caller, self.settings)

    async def find(self, name: str) -> Conversation:
        return await lookup.find(self.store, self.caller, name)


def with_folder_of(conversation: Conversation, caller: Caller, settings: Settings) -> Caller:
    """The user, who may name a conversation from any folder."""
    own = as_roots([Path(conversation.folder)], settings) if conversation.folder else []
    return replace(caller, roots=[*caller.roots, *own])


@contextmanager
def stored_conversations() -> Iterator[StoredConversations]:
    settings = load_settings()
    with closing(Store(settings.state_dir)) as store:
        yield StoredConversations(settings, store, replace(top_level_caller(settings), is_at_terminal=True))
