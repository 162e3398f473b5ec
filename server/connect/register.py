"""Registering this server in a client: with the client's own command where that is safe, then in its file."""

import json
import sys
import tempfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, Literal

import anyio
import tomlkit
import yaml

from locum.bridge.access import Access, covers
from locum.bridge.errors import LocumError
from locum.bridge.system import process
from locum.bridge.system.jsondata import dig
from locum.bridge.system.programs import search_path
from locum.server.connect.clients import Client
from locum.server.connect.config_file import ConfigFile
from locum.server.connect.entry import NAME, with_entry

ADD_SECONDS = 60
BY_HAND = "or add what --print shows by hand"

Status = Literal["added", "updated", "unchanged", "printed"]


def register(client: Client, command: list[str], env: Mapping[str, str]) -> Status:
    path = client.file(env)
    try:
        original = ConfigFile.read(path)
        document = original.document()
        wanted = with_entry(document, client, command, env)
        _refuse_other_servers(client, document)
        if wanted == document:
            return "unchanged"
        text = original.edited(wanted)
        is_new = dig(document, client.servers_key, NAME) is None
        if is_new and (own_command := _own_command(client, command, env)):
            path.parent.mkdir(parents=True, exist_ok=True)
            _run(own_command, env)
            # No client's command can set all that the entry needs.
            added = ConfigFile.read(path)
            text = added.edited(with_entry(added.document(), client, command, env))
        original.save(text)
    except (OSError, ValueError) as error:
        raise LocumError(
            "bad_input", f"Cannot update {path}: {error}. Fix that file and try again, {BY_HAND}."
        ) from error
    return "added" if is_new else "updated"


def state(client: Client, env: Mapping[str, str]) -> str:
    try:
        document = ConfigFile.read(client.file(env)).document() if client.file(env).exists() else {}
    except (OSError, ValueError):
        return "unreadable"
    return "connected" if dig(document, client.servers_key, NAME) else "not connected"


def is_editable(path: Path) -> bool:
    return path.suffix != ".yaml"


def snippet(document: dict[str, Any], path: Path) -> str:
    match path.suffix:
        case ".toml":
            return tomlkit.dumps(document).strip()
        case ".yaml":
            return yaml.safe_dump(document, sort_keys=False, allow_unicode=True).strip()
        case _:
            return json.dumps(document, indent=2, ensure_ascii=False)


def notes(client: Client, allow: Access | None) -> list[str]:
    found = client.notes + (client.editing_notes if allow and covers(allow, "edit") else [])
    # uvx and `pipx run` keep their environments in a folder marked as a cache.
    if any((folder / "CACHEDIR.TAG").exists() for folder in Path(sys.prefix).parents):
        found.append(
            "This copy of Locum lives in a cache, and the entry stops working when that is cleaned. "
            "Install Locum with `uv tool install` or `pipx install`, then connect again."
        )
    return found


def _refuse_other_servers(client: Client, document: dict[str, Any]) -> None:
    if client.rival and dig(document, *client.rival):
        raise ValueError(f"{'.'.join(client.rival)} would compete with the new entry, and must be removed")
    entry = dig(document, client.servers_key, NAME) or {}
    if any(key.lower().endswith("url") for key in entry):
        raise ValueError(f"its {NAME!r} entry is a server at a URL, and must be removed or renamed")


def _own_command(client: Client, command: list[str], env: Mapping[str, str]) -> list[str] | None:
    if not client.add or (client.file(env).exists() and not client.add.keeps_file):
        return None
    program = client.find_program(env)
    args = [each.format(python=command[0]) for each in client.add.args]
    return [str(program), *args, *command[1:]] if program else None


def _run(argv: list[str], env: Mapping[str, str]) -> None:
    # In an empty folder, since some clients run a project's hooks and plugins as they start.
    with tempfile.TemporaryDirectory() as folder:
        run = partial(process.run, argv, env={**env, "PATH": search_path(env)}, cwd=Path(folder), seconds=ADD_SECONDS)
        try:
            output = anyio.run(run)
        except TimeoutError as error:
            raise LocumError("timeout", f"{argv[0]} took over {ADD_SECONDS} s. Try again, {BY_HAND}.") from error
    if output.status:
        said = (output.stderr or output.stdout).strip()[-500:]
        raise LocumError("agent_crashed", f"{argv[0]} could not add the server: {said}\nFix that, {BY_HAND}.")
