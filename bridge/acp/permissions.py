"""Judging an agent's request for permission by the kind of its tool, and by where the tool would write."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from locum.bridge.access import Access, covers
from locum.bridge.acp.jsonrpc import Message
from locum.bridge.agents.launch import Launch
from locum.bridge.style.builtin_tools import NEEDS
from locum.bridge.style.schema import ToolGroup, ToolKind
from locum.bridge.style.strict import Match
from locum.bridge.system.jsondata import dig, matches, objects

ACP_TOOL_KINDS: dict[str, ToolKind] = {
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
class PermissionPolicy:
    """Which tool calls one session may make."""

    launch: Launch
    access: Access
    cwd: Path
    our_tools: tuple[str, ...]

    def objection(self, call: Message) -> str | None:
        """Why a tool call may not go ahead, if it may not."""
        group = self._group_of(call)
        if self._is_ours(call, self.launch.agent.style.tools.ours):
            return None
        kind = group.kind if group else ACP_TOOL_KINDS.get(str(call.get("kind")), "other")
        if self.launch.kept is None:
            # Nobody has vouched for this tool, and one of no known kind could do anything.
            needed = "shell" if kind in ("web", "other") else NEEDS[kind]
            if not covers(self.access, needed):
                return f"it needs access={needed}"
        elif not self._is_kept(group, kind):
            return "that tool is not kept"
        if kind == "edit" and not self._stays_in_folder(call):
            return "it is not a change inside the folder"
        return None

    def is_reported_as_ours(self, call: Message) -> bool:
        """Whether a reported call is to one of Locum's tools. This is a looser test than the one for permission."""
        style = self.launch.agent.style
        return self._is_ours(call, style.tools.ours + style.acp.our_calls)

    def _group_of(self, call: Message) -> ToolGroup | None:
        tools = self.launch.agent.style.tools
        name = dig(call, *tools.name_at.split("."))
        return next((group for group in tools.groups if name in group.spellings), None)

    def _is_kept(self, group: ToolGroup | None, kind: ToolKind) -> bool:
        kept = self.launch.kept or []
        if group:
            return group in kept
        return any(each.kind == kind for each in kept)

    def _is_ours(self, call: Message, templates: list[Match]) -> bool:
        if not self.our_tools or self._group_of(call):
            return False
        server = re.escape(self.launch.server_name)
        tool = f"({'|'.join(map(re.escape, self.our_tools))})"
        for template in templates:
            match = {path: each.replace("{server}", server).replace("{tool}", tool) for path, each in template.items()}
            if matches(match, call):
                return True
        return False

    def _stays_in_folder(self, call: Message) -> bool:
        paths = _paths_in(call)
        return bool(paths) and all(map(self._is_in_folder, paths))

    def _is_in_folder(self, path: str) -> bool:
        folder = self.launch.folder
        if not folder or "\0" in path or path.startswith("~"):
            return False
        return Path(os.path.realpath(self.cwd / path)).is_relative_to(folder)


def _paths_in(call: Message) -> list[str]:
    places = objects(call.get("locations")) + objects(call.get("content"))
    paths = [place.get("path") for place in places]
    if isinstance(arguments := call.get("rawInput"), dict):
        paths += [value for name, value in arguments.items() if PATH_ARGUMENT.fullmatch(name)]
    return [path for path in paths if isinstance(path, str)]
