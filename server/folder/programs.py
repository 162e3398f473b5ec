"""What git and ripgrep run with: a minimal environment, and a time limit."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from locum.bridge.errors import LocumError

MAX_SECONDS = 30


def minimal_env(env: Mapping[str, str]) -> dict[str, str]:
    """Only the variables that find git and the user's ignore file."""
    kept = {name: env[name] for name in ("HOME", "XDG_CONFIG_HOME") if name in env}
    # A relative PATH entry would find the project's own programs.
    folders = [folder for folder in os.get_exec_path(env) if os.path.isabs(folder)]
    kept["PATH"] = os.pathsep.join(folders) or os.defpath
    return kept


@contextmanager
def starting_programs() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        advice = "Check that the folder still exists, and keep arguments short."
        raise LocumError("bad_input", f"Cannot start a program: {error.strerror}.", advice) from error
