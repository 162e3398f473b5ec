"""The text that a sub-agent receives: the caller's prompt, after what the agent needs to know."""

from locum.server.store.records import Exchange

MAX_HISTORY_CHARACTERS = 200_000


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
