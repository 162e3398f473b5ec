"""`locum connect`: register the server in a client, or list the clients found."""

import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

from locum.bridge.access import Access
from locum.server.cli.output import AsJson, err, out, out_json, out_table
from locum.server.connect.clients import known_clients
from locum.server.connect.config_file import is_editable, snippet
from locum.server.connect.entry import ServerEntry, server_command
from locum.server.connect.register import client_state, notes_for, register
from locum.server.connect.variables import named_by_agents

REPORTS = {
    "added": "Added Locum to {file}. {start} {client} to use it.",
    "updated": "Updated Locum in {file}. {start} {client} to use it.",
    "unchanged": "Locum is already in {file}. Nothing changed.",
    "printed": "Nothing changed. Merge this into {file}:",
}


def connect(
    client: Annotated[str | None, typer.Argument(help="The client's name. With none, list the clients found.")] = None,
    allow: Annotated[Access | None, typer.Option(help="The most access that the client may give an agent.")] = None,
    root: Annotated[list[Path] | None, typer.Option(help="A folder that agents may be given. Repeatable.")] = None,
    only_print: Annotated[bool, typer.Option("--print", help="Show the entry and change nothing.")] = False,
    as_json: AsJson = False,
) -> None:
    """Register Locum in an MCP client, for all your projects.

    Example: locum connect claude --allow edit
    """
    if client is None:
        _list_clients(as_json)
    else:
        _connect(client, allow=allow, roots=root or [], only_print=only_print, as_json=as_json)


def _connect(alias: str, *, allow: Access | None, roots: list[Path], only_print: bool, as_json: bool) -> None:
    name = known_clients().name_of(alias)
    client = known_clients().clients[name]
    file = client.file(os.environ)
    command = server_command(client, allow, roots)
    entry = ServerEntry(client, command, os.environ, named_by_agents(os.environ))
    # Only our part of the file is ever shown, since the user's part may hold keys.
    config = entry.added_to({})
    should_write = is_editable(file) and not only_print
    status = register(entry) if should_write else "printed"
    notes = notes_for(client, allow)

    if as_json:
        out_json({"client": name, "status": status, "file": file, "command": command, "config": config, "notes": notes})
        return
    report = REPORTS[status].format(file=file, client=name, start="Start" if client.rewrites_file else "Restart")
    if should_write:
        out(f"{report}\nIt runs: {shlex.join(command)}")
    else:
        err(report)
        out(snippet(config, file))
    for note in notes:
        err(note)


def _list_clients(as_json: bool) -> None:
    clients = known_clients().clients
    found = [
        {"client": name, "state": client_state(client, os.environ), "file": client.file(os.environ)}
        for name, client in clients.items()
        if client.is_found(os.environ)
    ]
    if as_json:
        out_json(found)
        return
    if found:
        out_table(["Client", "State", "File"], [list(row.values()) for row in found])
    else:
        out("No client found.")
    err(f"Next: locum connect CLIENT, with one of {', '.join(clients)}.")
