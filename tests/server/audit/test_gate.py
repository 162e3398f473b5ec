"""The audit is imported at its first use, while other slow modules may be loading."""

import subprocess
import sys

SLOW_MODULE = """
import __main__, threading

__main__.import_began.set()
threading.Event().wait()
"""
AUDIT_DURING_AN_IMPORT = """
import os, pathlib, sys, threading
import anyio
from locum.bridge.agents.launch import Agent
from locum.bridge.progress import Progress
from locum.bridge.style import loader
from locum.bridge.system.cache import Cache
from locum.bridge.system.imports import import_in_thread
from locum.server.audit.gate import require_isolation

import_began = threading.Event()
agent = Agent("mine", loader.bare("mine", "mine"), ["mine"], None, {}, {}, isolated=True, selection=None)
progress = Progress()

async def audit():
    try:
        await require_isolation(agent, None, progress, Cache(pathlib.Path("cache")))
    except Exception:
        pass

async def main():
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(import_in_thread, "slow")
        await anyio.to_thread.run_sync(import_began.wait)
        tasks.start_soon(audit)
        while "auditing" not in progress.doing:
            await anyio.sleep(0.01)
        print(*sys.modules, flush=True)
        os._exit(0)

anyio.run(main)
"""


def test_the_audit_is_not_imported_while_another_slow_import_is_under_way(tmp_path):
    (tmp_path / "slow.py").write_text(SLOW_MODULE)
    modules = subprocess.check_output([sys.executable, "-c", AUDIT_DURING_AN_IMPORT], cwd=tmp_path, text=True).split()
    assert "slow" in modules
    assert "locum.server.audit.run" not in modules
