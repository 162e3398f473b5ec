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


class _Data(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class AddCommand(_Data):
    """A client's own way to add a server."""

    args: list[str]  # {python} stands for the server's program, whose own arguments follow these.
    keeps_file: bool  # If not, it loses something of an existing file, and may only make a new one.


class Timeout(_Data):
    key: str
    value: int  # In the client's own unit.


class Client(_Data):
    """Where one client keeps its servers, and what their entries look like."""

    aliases: list[str] = []
    program: str | None = None
    add: AddCommand | None = None

    folders: list[str]  # The first whose variables are set.
    mac_folders: list[str] = []
    files: list[str]  # The first that exists, or else the last.

    servers_key: str = "mcpServers"
    rival: list[str] = []  # The keys of another place where an entry of our name would compete with ours.
    command_key: str = "command"
    args_key: str | None = "args"  # With none, the command is one list.
    env_key: str = "env"
    timeout: Timeout | None = None
    wait: int | None = None  # Seconds, safely short of the timeout.
    defaults: dict[str, Any] = {}  # Keys of the entry, written where the user has not set them.
    file_defaults: dict[str, Any] = {}  # The same, at the top of the file.

    desktop: bool = False  # It may be started without the shell's PATH.
    default_root: str | None = None  # For one that starts servers outside the project; "." is where connect runs.
    variables_key: str | None = None  # It passes on only the variables listed under this key.
    hides: str | None = None  # It withholds the variables that match, unless the entry refers to them.
    expands: str | None = None  # It replaces text that matches, and offers no way to quote it.

    notes: list[str] = []
    editing_notes: list[str] = []  # Shown when --allow lets agents change files.

    def file(self, env: Mapping[str, str]) -> Path:
        known = {"HOME": str(Path.home())} | {name: value for name, value in env.items() if value}
        templates = map(Template, self.mac_folders if sys.platform == "darwin" and self.mac_folders else self.folders)
        folder = next(each.substitute(known) for each in templates if known.keys() >= set(each.get_identifiers()))
        paths = [Path(folder, name).absolute() for name in self.files]
        return next((path for path in paths if path.exists()), paths[-1])

    def find_program(self, env: Mapping[str, str]) -> Path | None:
        return find_program(self.program, env) if self.program else None

    def is_found(self, env: Mapping[str, str]) -> bool:
        file = self.file(env)
        has_own_folder = file.parent != Path.home() and file.parent.is_dir()
        return file.exists() or has_own_folder or self.find_program(env) is not None


class Catalog(_Data):
    clients: dict[str, Client]
    variables: list[str]  # What agents need from the environment.
    variables_if_set: list[str]  # Patterns of rarer ones.

    def name_of(self, given: str) -> str:
        for name, client in self.clients.items():
            if given.lower() in (name, *client.aliases):
                return name
        raise LocumError("bad_input", f"There is no client named {given!r}. Use one of: {', '.join(self.clients)}.")


@cache
def catalog() -> Catalog:
    return Catalog.model_validate_json(Path(__file__).with_suffix(".json").read_bytes())
