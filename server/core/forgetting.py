"""Deleting conversations, with all that Locum and their agents keep of them."""

import time
from dataclasses import dataclass
from pathlib import Path

from anyio import to_thread

from locum.bridge.acp.deletion import forget_sessions
from locum.bridge.agents.registry import AgentRegistry
from locum.bridge.system import files
from locum.server.changes import conversation as changes
from locum.server.core.misplaced_files import misplaced_files_dir
from locum.server.sandbox import scratch
from locum.server.store.database import Store
from locum.server.store.records import ConversationTree

SECONDS_A_DAY = 86_400


@dataclass(frozen=True)
class Forgotten:
    """The ids of the deleted conversations, and what the user should know."""

    conversations: list[str]
    notes: list[str]


async def forget(store: Store, registry: AgentRegistry, state_dir: Path, tops: list[str]) -> Forgotten:
    """Delete the conversations of these ids, and all beneath them."""
    ids, sessions = await store.forget(tops)
    await changes.forget(state_dir, ids)
    await to_thread.run_sync(_remove_files, state_dir, ids)
    kept = await store.sessions()
    notes = await forget_sessions(registry, state_dir, forgotten=sessions, kept=kept)
    await store.shrink()
    return Forgotten(ids, notes)


async def forget_older_than(store: Store, registry: AgentRegistry, state_dir: Path, days: float) -> Forgotten:
    """Age counts from a conversation's last turn. What is running, or holds an unapplied draft, is kept."""
    moment = time.time() - days * SECONDS_A_DAY
    old = []
    notes = []
    trees = await store.trees(await store.started_by(None))
    drafts_in_use = {each.conversation.draft for tree in trees for each in tree.walk() if each.is_running}
    for tree in trees:
        top = tree.conversation.id
        if tree.last_active > moment:
            continue
        if tree.is_running:
            notes.append(f"Kept {top}, which has a turn running.")
        elif top in drafts_in_use:
            notes.append(f"Kept {top}, whose draft another agent is reading.")
        elif await _holds_unapplied_draft(tree, state_dir):
            notes.append(f"Kept {top}, whose draft is not applied. To delete it: locum forget {top}")
        else:
            old.append(top)
    forgotten = await forget(store, registry, state_dir, old)
    return Forgotten(forgotten.conversations, [*notes, *forgotten.notes])


async def _holds_unapplied_draft(tree: ConversationTree, state_dir: Path) -> bool:
    for each in tree.walk():
        if each.conversation.owns_draft and await changes.has_unapplied_draft(state_dir, each.conversation.id):
            return True
    return False


def _remove_files(state_dir: Path, ids: list[str]) -> None:
    for each in ids:
        files.remove(misplaced_files_dir(state_dir, each))
        scratch.forget(state_dir, each)
