"""The supervisor as it runs on systems where it cannot adopt orphans."""

import os
import subprocess
import sys

import psutil
import pytest
from harness import alive, until

pytestmark = pytest.mark.anyio
SUPERVISE = """
import sys
from locum.bridge.system.supervisor import supervise
supervise(int(sys.argv[1]), "a-mark", sys.argv[2:], False)
"""
# One child ignores SIGTERM, one leaves the process group, and one drops the mark from its environment.
CHILDREN = "(trap '' TERM; sleep 600) & (setsid sleep 600 & echo $!); (env -i sleep 600 & echo $!); wait"


async def test_children_are_found_by_their_group_or_their_mark():
    read_end, write_end = os.pipe()
    command = [sys.executable, "-c", SUPERVISE, str(read_end), "sh", "-c", CHILDREN]
    with subprocess.Popen(command, pass_fds=[read_end], stdout=subprocess.PIPE) as supervisor:
        orphans = [psutil.Process(int(supervisor.stdout.readline())) for _ in range(2)]
        family = orphans + psutil.Process(supervisor.pid).children(recursive=True)
        await until(lambda: [orphan.name() for orphan in alive(orphans)] == ["sleep", "sleep"])
        os.close(write_end)
        os.close(read_end)
        await until(lambda: not alive(family), seconds=5)
