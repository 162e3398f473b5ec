"""Facts that are produced once."""

import anyio
import pytest

from locum.bridge.system.cache import Cache

pytestmark = pytest.mark.anyio


async def test_those_who_wait_for_a_probe_share_its_failure_and_a_later_call_tries_again(tmp_path):
    cache = Cache(tmp_path)
    probes = []

    async def fail():
        probes.append("probe")
        await anyio.wait_all_tasks_blocked()

    async with anyio.create_task_group() as tasks:
        for _ in range(3):
            tasks.start_soon(cache.remember, "version", fail)
    assert len(probes) == 1
    await cache.remember("version", fail)
    assert len(probes) == 2
