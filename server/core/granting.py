"""Deciding what a turn may work on, from its request, its conversation so far and its caller's rights."""

from dataclasses import replace

from locum.bridge.access import Access, covers
from locum.bridge.errors import LocumError
from locum.server.changes.workspace import DraftRef
from locum.server.core import lookup
from locum.server.core.caller import Caller
from locum.server.core.grant import Grant
from locum.server.core.requests import AskRequest
from locum.server.folder.paths import Folder, enter
from locum.server.store.database import Store
from locum.server.store.records import Conversation


async def decide_grant(
    store: Store, caller: Caller, request: AskRequest, conversation: Conversation, *, is_new: bool
) -> Grant:
    """A later turn is checked against the caller's rights of today, like a first one."""
    if request.draft and caller.is_sub_agent:
        raise LocumError("not_allowed", "Only the top-level caller makes drafts.", "Leave `draft` out.")
    access = request.access or (None if is_new else conversation.access)

    if reviewed := await _draft_named_by(store, caller, request.cwd):
        if conversation.folder and conversation.draft != reviewed.draft:
            raise _keeps_its_folder(conversation)
        if access == "none" and not conversation.draft:
            raise LocumError("bad_input", "With access=none, the agent cannot see the draft.", "Give access=read.")
        conversation = replace(conversation, folder=reviewed.folder, draft=reviewed.draft)
        request = replace(request, cwd=None)
    elif request.cwd and conversation.folder and str(enter(caller.roots, request.cwd).origin) != conversation.folder:
        raise _keeps_its_folder(conversation)
    if access == "none" and not request.draft:
        return caller.resolve_folder(request.cwd, access)

    cwd = conversation.folder or request.cwd
    if caller.draft:
        return _beneath_a_draft(caller, conversation, cwd, access)
    if conversation.draft not in (None, conversation.id):
        return await _in_anothers_draft(store, caller, request, conversation, access)
    if request.draft or conversation.draft:
        return _in_own_draft(caller, request, conversation, cwd, access)
    return caller.resolve_folder(cwd, access)


async def _draft_named_by(store: Store, caller: Caller, cwd: str | None) -> Conversation | None:
    """The conversation whose draft `cwd` stands for. A folder of that name comes first."""
    if not cwd or not lookup.can_be_name(cwd):
        return None
    if caller.roots and (caller.roots[0].path / cwd).is_dir():
        return None
    conversation = await lookup.find(store, caller, cwd)
    if not conversation.draft:
        advice = "Its changes are in the folder itself, so leave `cwd` out."
        raise LocumError("bad_input", f"{conversation.id} has no draft.", advice)
    return conversation


def _beneath_a_draft(caller: Caller, conversation: Conversation, cwd: str | None, access: Access | None) -> Grant:
    assert caller.draft
    if conversation.draft not in (None, caller.draft.conversation):
        raise LocumError("not_allowed", f"{conversation.id} works in another draft.", "Start a new conversation.")
    grant = caller.resolve_folder(cwd, access)
    return replace(grant, draft=caller.draft) if grant.folder else grant


async def _in_anothers_draft(
    store: Store, caller: Caller, request: AskRequest, conversation: Conversation, access: Access | None
) -> Grant:
    """A reviewer only reads. A conversation that the draft's own agent started keeps what that agent gave it."""
    assert conversation.draft and conversation.folder
    access = access or "read"
    most = conversation.access if conversation.parent else "read"
    if request.draft or not covers(most, access):
        cause = f"The draft is {conversation.draft}'s, so this conversation has at most {most} access to it."
        raise LocumError("not_allowed", cause, f"To change the draft, continue {conversation.draft}.")
    owner = await lookup.owner_of_draft(store, conversation.draft)
    draft = DraftRef(owner.id, _folder_for_draft(caller, owner.folder, access))
    # The conversation's own folder may exist only in the draft.
    return Grant(replace(draft.folder, path=draft.folder.resolve(conversation.folder)), access, draft)


def _in_own_draft(
    caller: Caller, request: AskRequest, conversation: Conversation, cwd: str | None, access: Access | None
) -> Grant:
    if access is None or (request.draft and not covers(access, "edit")):
        access = "edit"
    folder = _folder_for_draft(caller, cwd, access)
    return Grant(folder, access, DraftRef(conversation.id, folder))


def _folder_for_draft(caller: Caller, cwd: str | None, access: Access) -> Folder:
    """`allow` caps what can happen to the user's folder, and editing a draft only reads that."""
    caller.require_access("shell" if access == "shell" else "read")
    if not caller.roots:
        raise caller.no_folder_error()
    return enter(caller.roots, cwd or ".")


def _keeps_its_folder(conversation: Conversation) -> LocumError:
    cause = f"A conversation keeps the folder that it began with: {conversation.folder}."
    return LocumError("bad_input", cause, "Leave `cwd` out, or start a new conversation.")
