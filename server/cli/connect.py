"""`locum connect`: register the server in a client, or list the clients found."""

import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

from locum.bridge.access import Access
from locum.server.cli.output import AsJson, say, say_json, say_table, tell

REPORTS = {
    "added": "Added Locum to {file}. Restart {client} to use it.",
    "updated": "Updated Locum in {file}. Restart {client} to use it.",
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
    """Register Locum in an MCP client, for all your projects."""
    if client is None:
        _list_clients(as_json)
    else:
        _connect(client, allow, root or [], only_print, as_json)


def _connect(given: str, allow: Access | None, roots: list[Path], only_print: bool, as_json: bool) -> None:
    from locum.server.connect.clients import catalog
    from locum.server.connect.entry import server_command, with_entry
    from locum.server.connect.register import is_editable, notes, register, snippet

    name = catalog().name_of(given)
    client = catalog().clients[name]
    file = client.file(os.environ)
    command = server_command(client, allow, roots)
    # Only our part is ever shown, since the user's part may hold keys.
    config = with_entry({}, client, command, os.environ)
    status = register(client, command, os.environ) if is_editable(file) and not only_print else "printed"
    advice = notes(client, allow)
    if as_json:
        say_json(
            {"client": name, "status": status, "file": file, "command": command, "config": config, "notes": advice}
        )
        return
    report = REPORTS[status].format(file=file, client=name)
    if status == "printed":
        tell(report)
        say(snippet(config, file))
    else:
        say(f"{report}\nIt runs: {shlex.join(command)}")
    for note in advice:
        tell(note)


def _list_clients(as_json: bool) -> None:
    from locum.server.connect.clients import catalog
    from locum.server.connect.register import state

    found = [
        {"client": name, "state": state(client, os.environ), "file": client.file(os.environ)}
        for name, client in catalog().clients.items()
        if client.is_found(os.environ)
    ]
    if as_json:
        say_json(found)
        return
    if found:
        say_table(["Client", "State", "File"], [list(each.values()) for each in found])
    else:
        say("No client found.")
    tell(f"Next: locum connect CLIENT, with one of {', '.join(catalog().clients)}.")
