"""An agent's models and efforts, from config options or the legacy list."""

import difflib
from dataclasses import dataclass, field
from typing import Any

from locum.bridge.acp.jsonrpc import Message
from locum.bridge.system.jsondata import dig, objects


@dataclass
class Choice:
    """One thing that a session lets us choose."""

    option: str | None = None
    """The id of its config option; None for the legacy list, or for no list at all."""
    current: str | None = None
    values: dict[str, Message] = field(default_factory=dict)
    """By id: `id`, `name` and the agent's own `_meta`."""

    @property
    def is_open(self) -> bool:
        """The agent names nothing to choose from, so any id may be right."""
        return not self.values.keys() - {"auto"}

    def nearest(self, wanted: str) -> list[str]:
        containing = [value for value in self.values if wanted.lower() in value.lower()]
        alike = difflib.get_close_matches(wanted[:200], self.values, n=8, cutoff=0)
        return list(dict.fromkeys(containing + alike))[:8]


def _values(entries: list[Message], id_key: str) -> dict[str, Message]:
    return {
        entry[id_key]: {"id": entry[id_key], "name": str(entry.get("name") or entry[id_key])}
        | ({"_meta": entry["_meta"]} if entry.get("_meta") else {})
        for entry in entries
        if isinstance(entry.get(id_key), str)
    }


def _text(value: Any) -> str | None:
    return value if isinstance(value, str) and value else None


def _option(options: Any, category: str, usual_id: str) -> Choice | None:
    found = [each for each in objects(options) if category == each.get("category") or usual_id == each.get("id")]
    if not found:
        return None
    option = max(found, key=lambda each: each.get("id") == usual_id)
    flat = [entry for group in objects(option.get("options")) for entry in objects(group.get("options", [group]))]
    return Choice(str(option.get("id")), _text(option.get("currentValue")), _values(flat, "value"))


def models_in(state: Message) -> Choice:
    """`state` is the response that opened the session, with the newest config options."""
    legacy = Choice(
        current=_text(dig(state, "models", "currentModelId")),
        values=_values(objects(dig(state, "models", "availableModels")), "modelId"),
    )
    choice = _option(state.get("configOptions"), "model", "model")
    if choice is None:
        return legacy
    # Some agents put `_meta` on the legacy list only.
    choice.values = {name: legacy.values.get(name, {}) | value for name, value in choice.values.items()}
    return choice


def efforts_in(state: Message) -> Choice:
    return _option(state.get("configOptions"), "thought_level", "effort") or Choice()


def current_value(state: Message, option: str) -> Any:
    return next(
        (each.get("currentValue") for each in objects(state.get("configOptions")) if each.get("id") == option), None
    )
