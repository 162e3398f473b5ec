"""Finding conversations: by id, by the start of one, or as the newest in a caller's roots."""

import re
from pathlib import Path

from locum.bridge.errors import LocumError
from locum.server.core.caller import Caller
from locum.server.store.database import Store
from locum.server.store.records import Conversation, ConversationTree

LAST = "last"
MIN_PREFIX_CHARACTERS = 3
MAX_MATCHES_NAMED = 5
MAX_RECENT = 10
ID_OR_PREFIX = re.compile("c[0-9a-f]{2,10}")


def can_be_name(text: str) -> bool:
    return text == LAST or bool(ID_OR_PREFIX.fullmatch(text))


async def find(store: Store, caller: Caller, name: str) -> Conversation:
    """The conversation that `name` stands for. A sub-agent finds only those that it started."""
    name = name.strip()
    if name == LAST:
        matches = await newest(store, caller, limit=1)
    elif len(name) >= MIN_PREFIX_CHARACTERS:
        candidates = await store.with_prefix(name, parent=caller.conversation)
        matches = [each for each in candidates if each.id == name or _may_guess_at(caller, each)]
    else:
        matches = []
    if len(matches) > 1:
        ids = ", ".join(each.id for each in matches[:MAX_MATCHES_NAMED])
        raise LocumError("bad_input", f"Several conversations start with {name!r}, such as {ids}.", "Give more of it.")
    if not matches:
        which = "in this folder yet" if name == LAST else repr(name[:60])
        advice = "get_answer() and `locum log` list them. To ask in a new one, leave it out."
        raise LocumError("unknown_conversation", f"There is no conversation {which}.", advice)
    return matches[0]


def _may_guess_at(caller: Caller, conversation: Conversation) -> bool:
    """A short start of an id is easy to guess, so it must not open another project's conversations to a model."""
    if caller.is_at_terminal or caller.is_sub_agent:
        return True
    if not conversation.project:
        return not caller.roots
    return any(Path(conversation.project).is_relative_to(root.path) for root in caller.roots)


async def newest(store: Store, caller: Caller, limit: int) -> list[Conversation]:
    """The newest conversations that belong to `caller`, oldest first."""
    if caller.is_sub_agent:
        return await store.started_by(caller.conversation, limit)
    return await store.top_level_in([str(root.path) for root in caller.roots], limit)


async def recent(store: Store, caller: Caller) -> list[ConversationTree]:
    """What a caller that has lost an id is shown, newest first."""
    conversations = await newest(store, caller, MAX_RECENT)
    return await store.trees(conversations[::-1])


async def owner_of_draft(store: Store, draft: str) -> Conversation:
    owner = await store.conversation(draft)
    if not owner:
        raise LocumError("unknown_conversation", f"The draft of {draft} has been forgotten.", "Ask for a new one.")
    return owner
