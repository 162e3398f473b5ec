"""The text that a sub-agent receives: the caller's prompt, after what the agent needs to know."""

from locum.bridge.agents.launch import Launch
from locum.server.store.records import Conversation, Exchange

WHAT_ACCESS_ALLOWS = {"read": "read", "edit": "read and edit", "shell": "read, edit and run commands in"}
RIGHTS_HAVE_CHANGED = "Your access has changed, and so have your tools."
MAX_HISTORY_CHARACTERS = 200_000


def rights(conversation: Conversation, launch: Launch) -> list[str]:
    """What the agent may do, and where."""
    if conversation.access == "none":
        return []
    place = "a private draft of the folder" if conversation.draft else "the folder"
    allowed = f"{WHAT_ACCESS_ALLOWS[conversation.access]} {place} {conversation.folder}"
    paragraphs = [f"You can {allowed} with the {launch.server_name} tools, which take paths relative to it."]
    if conversation.draft and not conversation.owns_draft:
        paragraphs.append("The draft is another agent's work. show_changes shows what it has changed.")
    if launch.folder and not launch.in_folder:
        paragraphs.append("Your other tools start outside that folder: give them its absolute paths.")
    return paragraphs


def history(exchanges: list[Exchange]) -> str | None:
    """The conversation so far, for an agent that has lost its own record of it."""
    answered = [f"Asked:\n{each.prompt}\n\nYou answered:\n{each.answer}" for each in exchanges if each.answer]
    if not answered:
        return None
    return "Earlier in this conversation:\n\n" + "\n\n".join(answered)[-MAX_HISTORY_CHARACTERS:]


def compose(preface: list[str], prompt: str) -> str:
    """Agents run a text that starts with `/`, `$` or `!` as a command, so ours always starts with a word."""
    text = "\n\n".join([*preface, f"Task:\n{prompt}"]) if preface else prompt
    return text if text[0].isalnum() else f"Task:\n{text}"
