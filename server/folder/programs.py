"""What git and ripgrep run with: a minimal environment, and a time limit."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from locum.bridge.errors import LocumError
from locum.server.folder.matching.path_text import is_within

MAX_SECONDS = 30


def minimal_env(env: Mapping[str, str], project: Path | None = None) -> dict[str, str]:
    """Only the variables that find git and the user's ignore file. No program is looked for in a project."""
    kept = {name: env[name] for name in ("HOME", "XDG_CONFIG_HOME") if name in env}
    folders = [folder for folder in os.get_exec_path(env) if not belongs_to_a_project(folder)]
    # A home that is a repository of dotfiles may well hold the user's own git.
    if project and not is_within(os.path.realpath(env.get("HOME", "/")), str(project)):
        folders = [folder for folder in folders if not is_within(os.path.realpath(folder), str(project))]
    kept["PATH"] = os.pathsep.join(folders) or os.defpath
    return kept


def belongs_to_a_project(folder: str) -> bool:
    """An agent may be able to put a program of its own in such a PATH entry."""
    if not os.path.isabs(folder) or "node_modules" in folder.split("/"):
        return True
    # The folder may be a link, or not be there yet, so both ways to its parent are tried.
    parents = (f"{folder}/..", os.path.dirname(folder.rstrip("/")))
    return any(os.access(f"{parent}/pyvenv.cfg", os.F_OK) for parent in parents)


@contextmanager
def starting_programs() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        advice = "Check that the folder still exists, and keep arguments short."
        raise LocumError("bad_input", f"Cannot start a program: {error.strerror}.", advice) from error
