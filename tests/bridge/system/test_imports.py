"""Imports in threads."""

import sys

import anyio
import pytest

from locum.bridge.system.imports import import_in_thread

pytestmark = pytest.mark.anyio

# Each of two modules notes whether the other has come this far too, which it does at once unless it is kept out.
MEETS_THE_OTHER = """
import threading
from meeting_place import barrier
try:
    barrier.wait(0.3)
    met = True
except threading.BrokenBarrierError:
    met = False
"""


async def test_two_imports_never_run_at_once(tmp_path, monkeypatch):
    (tmp_path / "meeting_place.py").write_text("import threading; barrier = threading.Barrier(2)")
    monkeypatch.syspath_prepend(tmp_path)
    async with anyio.create_task_group() as tasks:
        for name in ("first_to_meet", "second_to_meet"):
            (tmp_path / f"{name}.py").write_text(MEETS_THE_OTHER)
            tasks.start_soon(import_in_thread, name)
    assert not sys.modules["first_to_meet"].met
