"""Importing a slow module while the event loop goes on."""

import importlib
import threading

from anyio import to_thread

# Two threads that enter one package through different modules can each be left with half of it.
_one_at_a_time = threading.Lock()


async def import_in_thread(name: str) -> None:
    await to_thread.run_sync(_import, name)


def _import(name: str) -> None:
    with _one_at_a_time:
        importlib.import_module(name)
