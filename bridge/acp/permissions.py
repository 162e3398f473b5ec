"""Answering an agent's request for permission: once, never always, and by kind, never by position."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from locum.bridge.access import Access, covers
from locum.bridge.acp.jsonrpc import Message
from locum.bridge.agents.launch import Launch
from locum.bridge.style.builtin_tools import NEEDS
from locum.bridge.style.schema import ToolKind
from locum.bridge.system.jsondata import dig, matches, objects

KINDS: dict[str, ToolKind] = {
    "read": "read",
    "search": "read",
    "edit": "edit",
    "delete": "edit",
    "move": "edit",
    "execute": "shell",
    "fetch": "web",
}
PATH_ARGUMENT = re.compile(r"(file_?|notebook_|move_?)?path|file_?name", re.IGNORECASE)


@dataclass(frozen=True)
class Policy:
    launch: Launch
    access: Access
    cwd: Path
    our_tools: tuple[str, ...]

    def objection(self, call: Message) -> str | None:
        """Why a tool call may not go ahead, if it may not."""
        tools, kept = self.launch.agent.style.tools, self.launch.kept
        name = dig(call, *tools.name_at.split("."))
        group = next((group for group in tools.groups if name in group.spellings), None)
        if not group and self._is_ours(call):
            return None
        kind = group.kind if group else KINDS.get(str(call.get("kind")), "other")
        if kept is None:
            # Nobody has vouched for this tool, and one of no known kind could do anything.
            needed = "shell" if kind in ("web", "other") else NEEDS[kind]
            if not covers(self.access, needed):
                return f"it needs access={needed}"
        elif not (group in kept if group else any(each.kind == kind for each in kept)):
            return "that tool is not kept"
        if kind == "edit" and not self._stays_in_folder(call):
            return "it is not a change inside the folder"
        return None

    def _is_ours(self, call: Message) -> bool:
        server, tool = re.escape(self.launch.server_name), f"({'|'.join(self.our_tools)})"
        return bool(self.our_tools) and any(
            matches(
                {path: each.replace("{server}", server).replace("{tool}", tool) for path, each in way.items()}, call
            )
            for way in self.launch.agent.style.tools.ours
        )

    def _stays_in_folder(self, call: Message) -> bool:
        paths = [each.get("path") for each in objects(call.get("locations")) + objects(call.get("content"))]
        for arguments in objects([call.get("rawInput")]):
            paths += [value for key, value in arguments.items() if PATH_ARGUMENT.fullmatch(key)]
        named, folder = [path for path in paths if isinstance(path, str)], self.launch.folder
        return bool(named and folder) and all(
            folder
            and "\0" not in path
            and path[:1] != "~"
            and Path(os.path.realpath(self.cwd / path)).is_relative_to(folder)
            for path in named
        )


def outcome(request: Message, *, approve: bool) -> Message | None:
    """The option that says so, if the agent offers one."""
    for option in objects(request.get("options")):
        if option.get("kind") == ("allow_once" if approve else "reject_once"):
            return {"outcome": {"outcome": "selected", "optionId": option.get("optionId")}}
    return None
