"""What git and ripgrep run with: a bare environment, and a time limit."""

import os
from collections.abc import Mapping

MAX_SECONDS = 30


def bare(env: Mapping[str, str]) -> dict[str, str]:
    """Only what finds git and the user's ignore file. A relative PATH entry would find the project's own programs."""
    path = os.pathsep.join(filter(os.path.isabs, os.get_exec_path(env)))
    return {name: env[name] for name in ("HOME", "XDG_CONFIG_HOME") if name in env} | {"PATH": path or os.defpath}
