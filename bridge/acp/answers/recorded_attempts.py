"""Finding where each attempt begins in a message that was streamed as one text, from the agent's record."""

from collections.abc import Sequence

from locum.bridge.acp.answers.attempts import Attempt
from locum.bridge.acp.answers.signs import SignMatch

# A record may cut a long response short, so such a response is found by its opening.
OPENING_CHARACTERS = 1000
# Some gateways report a token count that is a placeholder. No agent's real request is this small.
MIN_TRUSTED_TOKENS = 100


def split_as_recorded(text: str, signs: Sequence[SignMatch]) -> list[Attempt]:
    """The attempts in `text`, whose last response is among the latest signs. One attempt if they do not fit."""
    rest = text
    attempts: list[Attempt] = []
    following: SignMatch | None = None
    for sign in reversed(signs):
        if sign.means == "response" and sign.text.strip():
            start = _start_of(sign.text, rest)
            if start is None and attempts:
                break
            if start is None:
                continue  # This response belongs to a later message.
            attempts.append(Attempt(rest[start:], "retracted" if _was_sent_again(sign, following) else "kept"))
            following = sign
            rest = rest[:start]
        elif sign.means in ("retry", "interruption") and attempts:
            attempts.append(Attempt(rest, "retracted" if sign.means == "retry" else "interrupted"))
            rest = ""
        if not rest:
            return attempts[::-1]
    return [Attempt(text)]


def _start_of(response: str, text: str) -> int | None:
    """Where `response` begins, if it is the end of `text`."""
    if text.endswith(response):
        return len(text) - len(response)
    if text.rstrip().endswith(response.strip()):
        return len(text.rstrip()) - len(response.strip())
    if len(response) > OPENING_CHARACTERS and response[:OPENING_CHARACTERS] in text:
        return text.rindex(response[:OPENING_CHARACTERS])
    return None


def _was_sent_again(response: SignMatch, following: SignMatch | None) -> bool:
    """A request for the rest of a response holds that response, so one of the same size asked for it all again."""
    return following is not None and MIN_TRUSTED_TOKENS <= response.input_tokens == following.input_tokens
