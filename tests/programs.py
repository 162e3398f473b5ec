"""Made-up programs for the tests: scripts, wrappers of the fake agent, and agents with an oddity."""

import shlex
import sys

from harness import FAKE, TESTS

RUN_FAKE = f'exec {shlex.join(FAKE)} "$@"'


def program(path, script, interpreter="/bin/sh"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!{interpreter}\n{script}\n")
    path.chmod(0o755)
    return path


def odd(oddity, command=FAKE):
    """The config of an agent that meddler.py gives an oddity."""
    return {"command": [sys.executable, "-I", "-S", str(TESTS / "meddler.py"), oddity, *map(str, command)]}
