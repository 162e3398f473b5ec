"""The MCP clients that Locum can register itself in, as clients.json describes them."""

import sys
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from string import Template
from typing import Any

from pydantic import BaseModel, ConfigDict

from locum.bridge.errors import LocumError
from locum.bridge.system.programs import find_program


class _ClientData(BaseModel):
    """A part of clients.json. An unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class AddCommand(_ClientData):
    """A client's own command for adding a server."""

    args: list[str]
    """`{python}` stands for the server's program. The server's own arguments are added after these."""
    keeps_file: bool
    """False if the command loses something from an existing file, so that it may only make a new one."""


class ClientTimeout(_ClientData):
    """The key of an entry that limits how long a tool call may take, and its value in the client's own unit."""

    key: str
    value: int


class Client(_ClientData):
    """Where one client keeps its servers, and what their entries look like."""

    aliases: list[str] = []
    program: str | None = None
    add: AddCommand | None = None

    folders: list[str]
    """Where the config file may be. The first folder whose variables are all set is used."""
    mac_folders: list[str] = []
    """Replaces `folders` on macOS."""
    files: list[str]
    """What the config file may be called. The first that exists is used, or else the last."""

    servers_key: str = "mcpServers"
    conflicting_entry: list[str] = []
    """The keys that lead to another place in the file, where an entry named like ours would compete with ours."""
    command_key: str = "command"
    args_key: str | None = "args"
    """None if the program and its arguments form one list under `command_key`."""
    env_key: str = "env"
    timeout: ClientTimeout | None = None
    wait: int | None = None
    """The server's --wait in seconds, safely short of the timeout."""
    defaults: dict[str, Any] = {}
    """Keys of the entry that are written unless the user has set them."""
    file_defaults: dict[str, Any] = {}
    """Keys at the top of the file that are written unless the user has set them."""

    desktop: bool = False
    """Whether the client may be started without the shell's PATH."""
    default_root: str | None = None
    """The root for a client that starts servers outside the project. "." means the folder where connect runs."""
    variables_key: str | None = None
    """Set if the client passes a server only the variables that are listed under this key."""
    withholds: str | None = None
    """A pattern for the variables that the client keeps from a server, unless the entry refers to them."""
    expands: str | None = None
    """A pattern for text that the client replaces in an entry, with no way to quote it."""

    rewrites_file: bool = False
    """Whether the running client saves its own copy of the file over ours."""

    notes: list[str] = []
    editing_notes: list[str] = []
    """Notes that are shown only when --allow lets agents change files."""

    def file(self, env: Mapping[str, str]) -> Path:
        """The client's config file, which need not exist."""
        folder = self._folder(env)
        paths = [Path(folder, name).absolute() for name in self.files]
        return next((path for path in paths if path.exists()), paths[-1])

    def find_program(self, env: Mapping[str, str]) -> Path | None:
        return find_program(self.program, env) if self.program else None

    def is_found(self, env: Mapping[str, str]) -> bool:
        """Whether the client seems to be installed."""
        file = self.file(env)
        has_own_folder = file.parent != Path.home() and file.parent.is_dir()
        return file.exists() or has_own_folder or self.find_program(env) is not None

    def _folder(self, env: Mapping[str, str]) -> str:
        variables = {"HOME": str(Path.home())} | {name: value for name, value in env.items() if value}
        folders = self.folders
        if sys.platform == "darwin" and self.mac_folders:
            folders = self.mac_folders
        templates = (Template(folder) for folder in folders)
        usable = (template for template in templates if set(template.get_identifiers()) <= variables.keys())
        return next(usable).substitute(variables)


class KnownClients(_ClientData):
    """The whole of clients.json."""

    clients: dict[str, Client]
    variables: list[str]
    """The environment variables that agents need."""
    variables_if_set: list[str]
    """Patterns for rarer variables, which are passed on only if they are set when connect runs."""

    def name_of(self, alias: str) -> str:
        """The full name of the client that a user called `alias`."""
        for name, client in self.clients.items():
            if alias.lower() in (name, *client.aliases):
                return name
        raise LocumError("bad_input", f"There is no client named {alias!r}.", f"Use one of: {', '.join(self.clients)}.")


@cache
def known_clients() -> KnownClients:
    return KnownClients.model_validate_json(Path(__file__).with_suffix(".json").read_bytes())
