"""Locum's Python API.

    async with Locum.open() as locum:
        result = await locum.ask("Review my changes", agent="codex")

Every other module of Locum lies beneath this package, so these names load on first use, to keep commands quick.
"""

import importlib
from typing import TYPE_CHECKING

__all__ = ["Locum", "LocumError", "Result", "Usage"]

_MODULES = {
    "Locum": "locum.server.api",
    "LocumError": "locum.bridge.errors",
    "Result": "locum.server.api",
    "Usage": "locum.bridge.usage",
}

if TYPE_CHECKING:
    from locum.bridge.errors import LocumError
    from locum.bridge.usage import Usage
    from locum.server.api import Locum, Result
else:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'locum' has no attribute {name!r}")
        return getattr(importlib.import_module(_MODULES[name]), name)
