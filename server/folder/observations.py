"""Watching what one turn reads and runs, for its receipt."""

from collections.abc import Sequence
from dataclasses import dataclass

from locum.server.store.receipt import CommandRun, Receipt


@dataclass(frozen=True)
class ServedPart:
    """How much of one changed file's patch was on a page."""

    name: str
    patch_id: int
    """Equal for equal patches, whichever call asked for them."""
    rows: int | None
    """The length of the patch, or None if it is never shown."""
    served: range


class Observations:
    """The folder tools report here, on the event loop."""

    def __init__(self, *, has_own_tools: bool = False) -> None:
        """With `has_own_tools`, the agent can also reach the folder unobserved."""
        self._has_own_tools = has_own_tools
        self._files_read: dict[str, None] = {}
        self._commands: list[CommandRun] = []
        self._edited_after_command = False
        self._has_edited = False
        self._searches = 0
        self._history_calls = 0
        self._diff_paths: dict[str, None] = {}
        """The `path` of each diff that was asked for, which is "" for a whole one."""
        self._patch_ids: dict[tuple[str, str], int] = {}
        """The latest patch of each file, by base and name."""
        self._unserved: dict[int, list[range] | None] = {}
        """The rows of each patch that no page has held, or None for a patch that is never shown."""
        self._changes_seen: list[str] = []
        self._changes_unseen: list[str] = []

    def read(self, name: str) -> None:
        self._files_read[name] = None

    def searched(self) -> None:
        self._searches += 1

    def read_history(self) -> None:
        self._history_calls += 1

    def saw_changes(self, base: str, parts: Sequence[ServedPart], *, within: str = "") -> None:
        """`parts` has every file of the diff, also those that were not on the page."""
        self._diff_paths[within] = None
        for part in parts:
            self._patch_ids[base, part.name] = part.patch_id
            if part.rows is None:
                self._unserved[part.patch_id] = None
            else:
                unserved = self._unserved.get(part.patch_id, [range(part.rows)])
                self._unserved[part.patch_id] = _without(unserved or [], part.served)
        unseen = {name: None for (_, name), patch_id in self._patch_ids.items() if self._unserved[patch_id] != []}
        self._changes_unseen = list(unseen)
        self._changes_seen = list({name: None for _, name in self._patch_ids if name not in unseen})

    def ran_command(self, command: str, exit_status: int | None) -> None:
        self._commands.append(CommandRun(command, exit_status))
        self._edited_after_command = False

    def edited(self) -> None:
        self._has_edited = True
        self._edited_after_command = bool(self._commands)

    def receipt(self) -> Receipt | None:
        """None if the turn has not used the folder, and could not have done so unobserved."""
        has_looked = self._files_read or self._searches or self._history_calls or self._diff_paths
        if not (has_looked or self._commands or self._has_edited or self._has_own_tools):
            return None
        return Receipt(
            files_read=list(self._files_read),
            changes_unseen=self._changes_unseen,
            commands=list(self._commands),
            edited_after_command=self._edited_after_command,
            changed_files_seen=len(self._changes_seen) if self._diff_paths else None,
            changes_within=[] if "" in self._diff_paths else list(self._diff_paths),
            searches=self._searches,
            history_calls=self._history_calls,
            incomplete=self._has_own_tools,
        )


def _without(ranges: list[range], served: range) -> list[range]:
    if not served:
        return ranges
    left = []
    for each in ranges:
        left += [range(each.start, min(each.stop, served.start)), range(max(each.start, served.stop), each.stop)]
    return [each for each in left if each]
