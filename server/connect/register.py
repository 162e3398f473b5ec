"""Registers this server in a client: with the client's own command where that is safe, and then in its file."""

import logging
import sys
import tempfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, Literal

import anyio

from locum.bridge.access import Access, covers
from locum.bridge.errors import LocumError
from locum.bridge.system import process
from locum.bridge.system.jsondata import dig
from locum.bridge.system.programs import search_path
from locum.server.connect.clients import Client
from locum.server.connect.config_file import ConfigFile
from locum.server.connect.entry import ENTRY_NAME, ServerEntry

log = logging.getLogger(__name__)

MAX_ADD_SECONDS = 60
MAX_OUTPUT_CHARACTERS = 500
OR_BY_HAND = "or add what --print shows by hand"

RegisterResult = Literal["added", "updated", "unchanged"]
ClientState = Literal["connected", "not connected", "unreadable"]


def register(entry: ServerEntry) -> RegisterResult:
    """Put the entry in its client's config file."""
    path = entry.client.file(entry.env)
    try:
        result = _update_file(path, entry)
    except (OSError, ValueError) as error:
        raise LocumError(
            "bad_input", f"Cannot update {path}: {error}.", f"Fix that file and try again, {OR_BY_HAND}."
        ) from error
    log.info("The entry in %s was %s", path, result)
    return result


def client_state(client: Client, env: Mapping[str, str]) -> ClientState:
    """Whether the client's config file has an entry for this server."""
    path = client.file(env)
    if not path.exists():
        return "not connected"
    try:
        document = ConfigFile.read(path).document()
    except (OSError, ValueError):
        return "unreadable"
    return "connected" if dig(document, client.servers_key, ENTRY_NAME) else "not connected"


def notes_for(client: Client, allow: Access | None) -> list[str]:
    """What the user should know after connecting this client."""
    notes = list(client.notes)
    if allow and covers(allow, "edit"):
        notes += client.editing_notes
    # uvx and `pipx run` keep their environments in a folder marked as a cache.
    if any((folder / "CACHEDIR.TAG").exists() for folder in Path(sys.prefix).parents):
        notes.append(
            "This copy of Locum lives in a cache, and the entry stops working when that is cleaned. "
            "Install Locum with `uv tool install` or `pipx install`, then connect again."
        )
    return notes


def _update_file(path: Path, entry: ServerEntry) -> RegisterResult:
    original = ConfigFile.read(path)
    document = original.document()
    wanted = entry.added_to(document)
    _refuse_conflicts(entry.client, document)
    if wanted == document:
        return "unchanged"
    # The edit comes first, so that a file which cannot take it is refused before the client's command runs.
    text = original.edited(wanted)
    is_new = dig(document, entry.client.servers_key, ENTRY_NAME) is None
    add_command = _add_command(entry) if is_new else None
    if add_command:
        path.parent.mkdir(parents=True, exist_ok=True)
        _run_add_command(add_command, entry.env)
        # No client's command can set all that the entry needs.
        after_command = ConfigFile.read(path)
        text = after_command.edited(entry.added_to(after_command.document()))
    original.save(text)
    return "added" if is_new else "updated"


def _refuse_conflicts(client: Client, document: dict[str, Any]) -> None:
    if client.conflicting_entry and dig(document, *client.conflicting_entry):
        raise ValueError(f"{'.'.join(client.conflicting_entry)} would compete with the new entry, and must be removed")
    existing = dig(document, client.servers_key, ENTRY_NAME) or {}
    if any(key.lower().endswith("url") for key in existing):
        raise ValueError(f"its {ENTRY_NAME!r} entry is a server at a URL, and must be removed or renamed")


def _add_command(entry: ServerEntry) -> list[str] | None:
    """The client's own command for adding the entry, if the client is installed and the command loses nothing."""
    client = entry.client
    if client.add is None:
        return None
    if client.file(entry.env).exists() and not client.add.keeps_file:
        return None
    program = client.find_program(entry.env)
    if program is None:
        return None
    python, *server_args = entry.command
    add_args = [arg.format(python=python) for arg in client.add.args]
    return [str(program), *add_args, *server_args]


def _run_add_command(argv: list[str], env: Mapping[str, str]) -> None:
    program = argv[0]
    env = {**env, "PATH": search_path(env)}
    log.debug("Running %s", argv)
    # The command runs in an empty folder, since some clients run a project's hooks and plugins as they start.
    with tempfile.TemporaryDirectory() as folder:
        try:
            result = anyio.run(partial(process.run, argv, env=env, cwd=Path(folder), seconds=MAX_ADD_SECONDS))
        except TimeoutError as error:
            raise LocumError(
                "timeout", f"{program} took over {MAX_ADD_SECONDS} s.", f"Try again, {OR_BY_HAND}."
            ) from error
    if result.status:
        output = result.stderr or result.stdout
        raise LocumError(
            "agent_crashed",
            cause=f"{program} could not add the server.",
            advice=f"Fix what it reports, {OR_BY_HAND}.",
            output=output.strip()[-MAX_OUTPUT_CHARACTERS:],
        )
