"""The user's choice about a provider that a project's own config names for an agent.

Going on without it could send an employer's code to a personal account. Taking it unasked would let any repository
redirect a prompt. So an ask is refused until the user has chosen.
"""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from locum.bridge.agents.project_provider import APPROVAL_LENGTH, ProjectProvider, find_project_provider
from locum.bridge.errors import LocumError
from locum.bridge.style.schema import Style

IGNORE = "ignore"
CHOICE = re.compile(rf"([\w.-]+:)?{IGNORE}|[\w.-]+:[0-9a-f]{{{APPROVAL_LENGTH}}}")
# A reply's header would not keep these as they are.
UNUSUAL_SPACE = re.compile(r"[^\S ]|(?<= ) ")

# By folder: `ignore`, `AGENT:ignore` or `AGENT:APPROVAL`.
Choices = Mapping[Path, Sequence[str]]


@dataclass(frozen=True)
class ProviderChoices:
    """The user's `project_provider` table."""

    table: Choices
    config_file: Path

    def decide(self, style: Style, env: Mapping[str, str], folder: Path | None) -> ProjectProvider | None:
        """The provider that the project around `folder` names, if any. Raises unless the user has chosen about it."""
        if not folder or not style.project:
            return None
        agent = style.agent_name
        entry, choice = self._nearest(agent, folder)
        is_ignored = choice in (IGNORE, f"{agent}:{IGNORE}")
        try:
            found = find_project_provider(style, env, folder)
        except LocumError as error:
            if is_ignored:
                return ProjectProvider(agent, [])
            cause = f"{error.cause} It may name a provider for {agent}, so nothing was sent."
            line = self._line(entry or folder, agent, IGNORE)
            raise LocumError("not_allowed", cause, f"Fix that file. Or {self._add(line)}") from error
        if not found or is_ignored:
            return found
        if choice == found.approval:
            return replace(found, is_approved=True)
        raise self._refusal(found, entry or found.files[-1].project, has_lapsed=choice is not None)

    def _nearest(self, agent: str, folder: Path) -> tuple[Path | None, str | None]:
        """The nearest entry at or above `folder` with a choice for this agent. One that names the agent wins."""
        for entry in (folder, *folder.parents):
            choices = self.table.get(entry, ())
            own = [choice for choice in choices if choice.startswith(f"{agent}:")]
            if own or IGNORE in choices:
                return entry, own[0] if own else IGNORE
        return None, None

    def _refusal(self, found: ProjectProvider, entry: Path, *, has_lapsed: bool) -> LocumError:
        state = (
            "The provider has changed since it was approved"
            if has_lapsed
            else "The user has not chosen whether to use this provider"
        )
        cause = " ".join(filter(None, [found.describe(), found.left_out, f"{state}, so nothing was sent."]))
        ignoring = self._line(entry, found.agent, IGNORE)
        if not any(each.provider for each in found.files):
            return LocumError("not_allowed", cause, f"To go on with the user's own provider, {self._add(ignoring)}")
        approving = self._line(entry, found.agent, found.approval)
        advice = (
            f"To use it, {self._add(approving)}\nTo use the user's own provider instead:\n{ignoring}\n"
            "An approved provider that names no key is sent the user's own."
        )
        return LocumError("not_allowed", cause, advice)

    def _add(self, line: str) -> str:
        return f"the user must put this line under [project_provider] in {self.config_file}, and restart Locum:\n{line}"

    def _line(self, entry: Path, agent: str, choice: str) -> str:
        """The entry's whole line, which keeps the choices for other agents."""
        others = [each for each in self.table.get(entry, ()) if not each.startswith(f"{agent}:")]
        if others and choice == IGNORE:
            choice = f"{agent}:{IGNORE}"
        value = [*others, choice] if others else choice
        key = UNUSUAL_SPACE.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(str(entry), ensure_ascii=False))
        return f"{key} = {json.dumps(value)}"
