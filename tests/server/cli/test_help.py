"""`locum --help` is quick."""

import subprocess
import sys


def test_help_loads_nothing_slow():
    script = "import sys, locum.server.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"mcp", "pydantic", "anyio", "rich"} & set(loaded)
