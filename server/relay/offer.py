"""Which of its servers' tools an agent is offered, and what is said of the rest."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from locum.bridge.agents.config import McpServerConfig
from locum.bridge.system.jsondata import dig
from locum.bridge.wording import some_of
from locum.server.relay.names import acceptable_name, rename_arguments
from locum.server.relay.schemas import Schema, UnusableTool, simplify

# The strictest API takes 128 tools, which leaves room for Locum's and for the agent's own.
MAX_TOOLS = 80
MAX_DESCRIPTION_CHARACTERS = 2_000
MAX_SCHEMA_BYTES = 20_000
MAX_NAMES_IN_NOTE = 10
MAX_NAME_SHOWN = 60


@dataclass(frozen=True)
class RelayedTool:
    """Another server's tool, as an agent is shown it."""

    name: str
    description: str
    schema: Schema
    read_only: bool
    server: str
    config: McpServerConfig = field(repr=False)
    own_name: str
    """What its server calls it."""
    own_argument_names: Mapping[str, str]
    """What its server calls each argument that was renamed."""


@dataclass
class Offer:
    """The relayed tools of one turn."""

    tools: dict[str, RelayedTool] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    """For the agent: which servers could not be started or reached."""
    notes: list[str] = field(default_factory=list)
    """For the caller: what was left out, and why."""

    def add_failure(self, server: str, reason: str) -> None:
        self.warnings.append(f"The tools of {server} are unavailable. If the task needs them, say so in your answer.")
        self.notes.append(f"The agent had no tools from the MCP server {server}, which {reason}")

    def add_server(
        self, server: str, config: McpServerConfig, listing: Sequence[Mapping[str, Any]], reserved: Collection[str]
    ) -> None:
        """Add the tools that `config` allows. `listing` is as the server sent it, and `reserved` are our own names."""
        listed = {entry["name"]: entry for entry in listing if isinstance(entry.get("name"), str)}
        left_out: dict[str, list[str]] = {}
        wanted = list(listed) if config.tools is None else config.tools
        for own_name in dict.fromkeys(wanted):
            try:
                self._add_tool(server, config, listed.get(own_name), reserved)
            except UnusableTool as reason:
                left_out.setdefault(str(reason), []).append(own_name)
        for why, names in left_out.items():
            listed_names = some_of([name[:MAX_NAME_SHOWN] for name in names], MAX_NAMES_IN_NOTE)
            self.notes.append(f"Left out of the MCP server {server}: {listed_names} ({why}).")
        if not listed and config.tools is None:
            self.notes.append(f"The MCP server {server} has no tools.")

    def _add_tool(
        self, server: str, config: McpServerConfig, entry: Mapping[str, Any] | None, reserved: Collection[str]
    ) -> None:
        if entry is None:
            raise UnusableTool("named in `tools`, but the server has no such tool")
        read_only = dig(entry, "annotations", "readOnlyHint") is True
        if not read_only and config.tools is None:
            raise UnusableTool("not marked read-only; to allow such a tool, name it in `tools`")
        if len(self.tools) == MAX_TOOLS:
            raise UnusableTool(f"an agent gets at most {MAX_TOOLS} relayed tools; choose them with `tools`")
        schema, own_argument_names = rename_arguments(simplify(entry.get("inputSchema")))
        if len(json.dumps(schema)) > MAX_SCHEMA_BYTES:
            raise UnusableTool("its schema is too large")
        name = acceptable_name(f"{server}_{entry['name']}", [*reserved, *self.tools])
        self.tools[name] = RelayedTool(
            name=name,
            description=_description_of(entry),
            schema=schema,
            read_only=read_only,
            server=server,
            config=config,
            own_name=entry["name"],
            own_argument_names=own_argument_names,
        )


def _description_of(entry: Mapping[str, Any]) -> str:
    """Some APIs reject a tool that has none."""
    text = str(entry.get("description") or entry.get("title") or entry["name"])
    if len(text) <= MAX_DESCRIPTION_CHARACTERS:
        return text
    ending = "... (cut)"
    return text[: MAX_DESCRIPTION_CHARACTERS - len(ending)] + ending
