"""What get_answer shows besides an answer: a conversation's steps, its diff, and the list of conversations."""

from typing import Any

from locum.server.store.records import ByteRange, Conversation, ConversationTree, Excerpt, Exchange, Status
from locum.server.tools.next_calls import to_read_on
from locum.server.tools.paging import to_page
from locum.server.tools.replies import Reply, headline
from locum.server.tools.transcript import age, one_line, transcript

PROMPT_START_CHARACTERS = 80
UNAPPLIED_MARK = ", unapplied draft"
NO_CHANGES = "This conversation has no unapplied draft, and no change in the folder."


def render_steps(conversation: Conversation, exchanges: list[Exchange], part: ByteRange) -> Reply:
    text = transcript(exchanges).encode(errors="replace")
    return _render_page(conversation, exchanges[-1].outcome.status, "steps", Excerpt.of(text, part))


def render_diff(conversation: Conversation, patch: bytes, status: Status, part: ByteRange) -> Reply:
    reply = _render_page(conversation, status, "diff", Excerpt.of(patch, part))
    if not patch:
        reply.header.append(f"note: {NO_CHANGES}")
    return reply


def _render_page(conversation: Conversation, status: Status, show: str, excerpt: Excerpt) -> Reply:
    page = to_page(excerpt)
    meta: dict[str, Any] = {"status": status, "agent": conversation.agent, "conversation": conversation.id}
    if conversation.draft:
        meta["draft"] = True
    header = [headline(meta)]
    if page.next_offset:
        header.append(f"next: {to_read_on(conversation.id, page, show=show)}")
        meta["next_offset"] = page.next_offset
    return Reply(header, page.text, meta)


def render_conversations(trees: list[ConversationTree], unapplied: set[str]) -> Reply:
    documents = [_conversation_document(tree, unapplied) for tree in trees]
    meta = {"status": "done", "conversations": documents}
    if not trees:
        return Reply(["status: done"], "You have no conversations in this folder.", meta)
    header = ["status: done", 'next: get_answer(conversation="ID") for one of them']
    return Reply(header, "\n".join(map(_conversation_line, documents)), meta)


def _conversation_document(tree: ConversationTree, unapplied: set[str]) -> dict[str, Any]:
    conversation = tree.conversation
    return {
        "id": conversation.id,
        "agent": conversation.agent,
        "status": tree.outcomes[-1].status,
        "unapplied_draft": conversation.id in unapplied,
        "created": conversation.created,
        "age": age(conversation.created),
        "prompt": one_line(tree.prompt_start, PROMPT_START_CHARACTERS),
    }


def _conversation_line(document: dict[str, Any]) -> str:
    status = document["status"] + (UNAPPLIED_MARK if document["unapplied_draft"] else "")
    return " | ".join([document["id"], document["agent"], status, f"{document['age']} ago", document["prompt"]])
