"""Locum's Python API.

    async with Locum.open() as locum:
        result = await locum.ask("Review my changes", agent="codex")

Every other module of Locum lies beneath this package, so these names load on first use, to keep commands quick.
"""

import importlib
from typing import TYPE_CHECKING

__all__ = ["AgentState", "Applied", "Locum", "LocumError", "ModelList", "Receipt", "Result", "Usage"]

_MODULES = {
    "AgentState": "locum.server.core.models",
    "Applied": "locum.server.changes.conversation",
    "Locum": "locum.server.api",
    "LocumError": "locum.bridge.errors",
    "ModelList": "locum.server.core.models",
    "Receipt": "locum.server.store.receipt",
    "Result": "locum.server.api",
    "Usage": "locum.bridge.usage",
}

if TYPE_CHECKING:
    from locum.bridge.errors import LocumError
    from locum.bridge.usage import Usage
    from locum.server.api import Locum, Result
    from locum.server.changes.conversation import Applied
    from locum.server.core.models import AgentState, ModelList
    from locum.server.store.receipt import Receipt
else:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'locum' has no attribute {name!r}")
        return getattr(importlib.import_module(_MODULES[name]), name)
