"""Recognising a style's signs of a provider's fault, in a message from the agent or an entry of its record."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from locum.bridge.style.answer_quirks import Meaning, Sign
from locum.bridge.system.jsondata import dig, matches


@dataclass(frozen=True)
class SignMatch:
    """One occurrence of a sign."""

    means: Meaning
    text: str = ""
    input_tokens: int = 0


def recognise(signs: Sequence[Sign], document: Any) -> SignMatch | None:
    """The first of the signs that fits."""
    for sign in signs:
        if matches(sign.when, document):
            text = dig(document, *sign.text_at.split(".")) or ""
            tokens = dig(document, *sign.input_tokens_at.split("."))
            return SignMatch(
                sign.means,
                text=text if isinstance(text, str) else json.dumps(text),
                input_tokens=tokens if isinstance(tokens, int) else 0,
            )
    return None
