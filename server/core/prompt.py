"""The text that a sub-agent receives: the caller's prompt, after what the agent needs to know."""

from dataclasses import dataclass

from locum.server.store.records import Exchange

MAX_HISTORY_CHARACTERS = 200_000


@dataclass(frozen=True)
class History:
    """What an agent is told of its conversation, and the note that tells the caller so."""

    text: str
    note: str


def history(exchanges: list[Exchange]) -> History | None:
    """The conversation so far, for an agent that has lost its own record of it."""
    answered = [f"Asked:\n{each.prompt}\n\nYou answered:\n{each.answer}" for each in exchanges if each.answer]
    if not answered:
        return None
    whole = "\n\n".join(answered)
    opening = "Earlier in this conversation"
    given = "the history as text"
    if len(whole) > MAX_HISTORY_CHARACTERS:
        opening += " (its start is left out, so say if you need that)"
        given = f"the last {MAX_HISTORY_CHARACTERS:,} characters of {given}"
    return History(
        text=f"{opening}:\n\n{whole[-MAX_HISTORY_CHARACTERS:]}",
        note=f"The agent could not resume its session, so it was given {given}.",
    )


def compose(preface: list[str], prompt: str) -> str:
    """Agents run a text that starts with `/`, `$` or `!` as a command, so ours always starts with a word."""
    text = "\n\n".join([*preface, f"Task:\n{prompt}"]) if preface else prompt
    return text if text[0].isalnum() else f"Task:\n{text}"
