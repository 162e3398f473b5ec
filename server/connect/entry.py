"""What a client's file must hold for it to start this server."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from locum.bridge.access import Access
from locum.bridge.errors import LocumError
from locum.bridge.system.programs import search_path
from locum.server.connect.clients import Client, catalog

NAME = "locum"
# How Python holds the bytes of a path that are not UTF-8.
NOT_TEXT = "[\ud800-\udfff]"


def server_command(client: Client, allow: Access | None, roots: Sequence[Path]) -> list[str]:
    # -P keeps a project's files from shadowing imports. Resolving the link to Python would leave the venv.
    command = [_literal(client, Path(sys.executable)), "-P", "-m", "locum.server", "serve"]
    if allow:
        command += ["--allow", allow]
    folders = [_root(client, root) for root in roots]
    if not folders and client.default_root and allow != "none":
        folders = [_current_project(client) if client.default_root == "." else client.default_root]
    for folder in dict.fromkeys(folders):
        command += ["--root", folder]
    if client.wait:
        command += ["--wait", str(client.wait)]
    return command


def with_entry(document: dict[str, Any], client: Client, command: list[str], env: Mapping[str, str]) -> dict[str, Any]:
    """`document` with our entry added or brought up to date, and all that the user put there kept."""
    servers = _field(document, client.servers_key, {})
    old = _field(servers, NAME, {})
    entry = client.defaults | old
    if client.args_key:
        entry |= {client.command_key: command[0], client.args_key: command[1:]}
    else:
        entry[client.command_key] = command
    if client.timeout:
        theirs = old.get(client.timeout.key)
        is_longer = isinstance(theirs, int | float) and theirs > client.timeout.value
        entry[client.timeout.key] = theirs if is_longer else client.timeout.value
    if variables := _variables(client, _field(old, client.env_key, {}), env):
        entry[client.env_key] = variables
    if client.variables_key:
        listed = _field(old, client.variables_key, [])
        entry[client.variables_key] = listed + [name for name in _needed_names(env) if name not in listed]
    return client.file_defaults | document | {client.servers_key: servers | {NAME: entry}}


def _field(table: dict[str, Any], key: str, empty: Any) -> Any:
    value = table.get(key)
    if value is not None and not isinstance(value, type(empty)):
        raise ValueError(f"{key!r} is not {'a list' if empty == [] else 'a table of names and values'}")
    return value or empty


def _variables(client: Client, theirs: dict[str, Any], env: Mapping[str, str]) -> dict[str, Any]:
    """The entry's own environment: paths, and references to variables, but never a secret's value."""
    ours = {}
    if client.desktop:
        ours["PATH"] = search_path(env)
    if client.hides:
        # Only those that are set: a reference to any other arrives as "", which some agents take for a key.
        ours |= {name: f"${name}" for name in _needed_names(env) if env.get(name) and re.search(client.hides, name)}
    if config := env.get("LOCUM_CONFIG"):
        return ours | theirs | {"LOCUM_CONFIG": _literal(client, Path(os.path.expanduser(config)).absolute())}
    return ours | theirs


def _needed_names(env: Mapping[str, str]) -> list[str]:
    rarer = [name for name in sorted(env) if any(fnmatchcase(name, each) for each in catalog().variables_if_set)]
    return list(dict.fromkeys(catalog().variables + rarer))


def _root(client: Client, root: Path) -> str:
    folder = os.path.realpath(os.path.expanduser(root))
    if not os.path.isdir(folder):
        raise LocumError("bad_input", f"{folder!r} is not a folder. Give --root one that exists.")
    return _literal(client, Path(folder))


def _current_project(client: Client) -> str:
    if Path.home().resolve().is_relative_to(Path.cwd()):
        raise LocumError(
            "bad_input",
            "This client starts servers outside any project, so agents would have no folder to read. "
            "Run this again in your project, or with --root FOLDER, or with --allow none.",
        )
    return _root(client, Path.cwd())


def _literal(client: Client, path: Path) -> str:
    """`path` as text, if the client will read it as written."""
    for pattern in filter(None, (NOT_TEXT, client.expands)):
        if found := re.search(pattern, str(path)):
            raise LocumError(
                "bad_input",
                f"This client would not read {found[0]!r} in {str(path)!r} as written. Rename it, then try again.",
            )
    return str(path)
