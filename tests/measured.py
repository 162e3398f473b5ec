"""Measures branch coverage: of the tests as `pytest -p measured`, and of the `locum` command when run as a script.

`coverage run` would set variables that agents inherit. This file sets none, and needs none.
"""

import atexit
import runpy
from pathlib import Path

import coverage

CHECKOUT = Path(__file__).parent.parent

measurement = coverage.Coverage(
    config_file=CHECKOUT / "pyproject.toml",
    data_file=CHECKOUT / ".coverage_cache/data",
    source_dirs=[str(CHECKOUT / "bridge"), str(CHECKOUT / "server")],
)
measurement.start()


@atexit.register
def save():
    measurement.stop()
    measurement.save()


if __name__ == "__main__":
    runpy.run_module("locum.server", run_name="__main__", alter_sys=True)
