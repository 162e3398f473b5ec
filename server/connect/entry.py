"""What a client's file must hold for it to start this server."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from locum.bridge.access import Access
from locum.bridge.errors import LocumError
from locum.bridge.system.programs import search_path
from locum.server.connect.clients import Client, known_clients

ENTRY_NAME = "locum"
# Python holds the bytes of a path that are not UTF-8 as lone surrogates.
LONE_SURROGATE = "[\ud800-\udfff]"


def server_command(client: Client, allow: Access | None, roots: Sequence[Path]) -> list[str]:
    """The command with which `client` starts this server."""
    # -P keeps a project's files from shadowing imports. Resolving the link to Python would leave the venv.
    command = [_literal_path(client, Path(sys.executable)), "-P", "-m", "locum.server", "serve"]
    if allow:
        command += ["--allow", allow]
    for folder in _root_arguments(client, allow, roots):
        command += ["--root", folder]
    if client.wait:
        command += ["--wait", str(client.wait)]
    return command


@dataclass(frozen=True)
class ServerEntry:
    """This server's entry for one client. `env` is the environment in which connect runs."""

    client: Client
    command: list[str]
    env: Mapping[str, str]
    named_variables: Sequence[str] = ()
    """The variables that the agents' own config names."""

    def added_to(self, document: dict[str, Any]) -> dict[str, Any]:
        """`document` with this entry added or brought up to date. All that the user put there is kept."""
        servers = _table_at(document, self.client.servers_key)
        entry = self._merged_with(_table_at(servers, ENTRY_NAME))
        return self.client.file_defaults | document | {self.client.servers_key: servers | {ENTRY_NAME: entry}}

    def _merged_with(self, old: dict[str, Any]) -> dict[str, Any]:
        client = self.client
        entry = client.defaults | old
        if client.args_key:
            entry[client.command_key] = self.command[0]
            entry[client.args_key] = self.command[1:]
        else:
            entry[client.command_key] = self.command
        if client.timeout:
            entry[client.timeout.key] = _longer_timeout(old.get(client.timeout.key), client.timeout.value)
        if variables := self._variables(_table_at(old, client.env_key)):
            entry[client.env_key] = variables
        if client.variables_key:
            listed = _list_at(old, client.variables_key)
            missing = [name for name in self._needed_variables() if name not in listed]
            entry[client.variables_key] = listed + missing
        return entry

    def _variables(self, existing: dict[str, Any]) -> dict[str, Any]:
        """The entry's own environment: paths, and references to variables, but never a secret's value."""
        variables = {}
        if self.client.desktop:
            variables["PATH"] = search_path(self.env)
        if self.client.withholds:
            for name in self._needed_variables():
                # A reference to an unset variable arrives as "", which some agents take for a key.
                if self.env.get(name) and re.search(self.client.withholds, name):
                    variables[name] = f"${name}"
        variables |= existing
        if config := self.env.get("LOCUM_CONFIG"):
            variables["LOCUM_CONFIG"] = _literal_path(self.client, Path(os.path.expanduser(config)).absolute())
        return variables

    def _needed_variables(self) -> list[str]:
        known = known_clients()
        names = list(dict.fromkeys([*known.variables, *self.named_variables]))
        for name in sorted(self.env):
            if name not in names and any(fnmatchcase(name, pattern) for pattern in known.variables_if_set):
                names.append(name)
        return names


def _longer_timeout(existing: object, ours: int) -> float:
    if isinstance(existing, int | float) and existing > ours:
        return existing
    return ours


def _table_at(table: dict[str, Any], key: str) -> dict[str, Any]:
    value = table.get(key)
    if isinstance(value, dict | None):
        return value or {}
    raise ValueError(f"{key!r} is not a table of names and values")


def _list_at(table: dict[str, Any], key: str) -> list[Any]:
    value = table.get(key)
    if isinstance(value, list | None):
        return value or []
    raise ValueError(f"{key!r} is not a list")


def _root_arguments(client: Client, allow: Access | None, roots: Sequence[Path]) -> list[str]:
    if roots:
        return list(dict.fromkeys(_checked_root(client, root) for root in roots))
    if not client.default_root or allow == "none":
        return []
    if client.default_root == ".":
        return [_current_project(client)]
    return [client.default_root]


def _checked_root(client: Client, root: Path) -> str:
    folder = os.path.realpath(os.path.expanduser(root))
    if not os.path.isdir(folder):
        raise LocumError("bad_input", f"{folder!r} is not a folder.", "Give --root one that exists.")
    return _literal_path(client, Path(folder))


def _current_project(client: Client) -> str:
    if Path.home().resolve().is_relative_to(Path.cwd()):
        raise LocumError(
            "bad_input",
            cause="This client starts servers outside any project, so agents would have no folder to read.",
            advice="Run this again in your project, or with --root FOLDER, or with --allow none.",
        )
    return _checked_root(client, Path.cwd())


def _literal_path(client: Client, path: Path) -> str:
    """`path` as text, if the client will read it as written."""
    for pattern in filter(None, (LONE_SURROGATE, client.expands)):
        if found := re.search(pattern, str(path)):
            raise LocumError(
                "bad_input",
                cause=f"This client would not read {found[0]!r} in {str(path)!r} as written.",
                advice="Rename it, then try again.",
            )
    return str(path)
