"""The text that a sub-agent receives: the caller's prompt, after what the agent needs to know."""

from locum.bridge.agents.launch import Launch
from locum.server.store.records import Conversation

CAN = {"read": "read", "edit": "read and edit", "shell": "read, edit and run commands in"}
MAX_HISTORY_CHARACTERS = 200_000


def briefing(conversation: Conversation, launch: Launch, instructions: str) -> list[str]:
    lines = [instructions, launch.agent.style.acp.hint]
    if conversation.folder:
        tools = f"the {launch.server_name} tools, which take paths relative to it"
        lines.append(f"You can {CAN[conversation.access]} the folder {conversation.folder} with {tools}.")
    if launch.folder and not launch.in_folder:
        lines.append("Your other tools start outside that folder: give them its absolute paths.")
    return [line for line in lines if line]


def recap(exchanges: list[tuple[str, str]]) -> list[str]:
    """The history, for an agent that has lost its own."""
    history = "\n\n".join(f"Asked:\n{prompt}\n\nYou answered:\n{answer}" for prompt, answer in exchanges)
    return [f"Earlier in this conversation:\n\n{history[-MAX_HISTORY_CHARACTERS:]}"] if history else []


def compose(preface: list[str], prompt: str) -> str:
    """Agents run a text that starts with `/`, `$` or `!` as a command, so ours always starts with a word."""
    text = "\n\n".join([*preface, f"Task:\n{prompt}"]) if preface else prompt
    return text if text[0].isalnum() else f"Task:\n{text}"
