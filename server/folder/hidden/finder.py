"""Finds all the rule files beneath a folder, and lists a folder again only when it has changed."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass

from locum.server.folder import names

# A folder that changed this recently could change again without getting a new time stamp.
SETTLED_AFTER_NS = 2_000_000_000
FIRST_NAMES = {rule_file: rule_file.partition("/")[0] for rule_file in names.RULE_FILES}


@dataclass(frozen=True)
class _Listing:
    """What matters of one folder's entries."""

    changed_at: int
    folders: list[str]
    rule_files: list[str]


class RuleFinder:
    """Searches folders, but not their dependencies or the insides of `.git`."""

    def __init__(self) -> None:
        self._listings: dict[str, _Listing] = {}

    def beneath(self, top: str, is_dependency: Callable[[str], bool]) -> list[str]:
        """The paths at which a rule file may be."""
        found = []
        pending = [top]
        while pending:
            try:
                listing = self._listing(pending.pop())
            except OSError:
                continue
            found += listing.rule_files
            pending += [folder for folder in listing.folders if not is_dependency(folder)]
        return found

    def _listing(self, folder: str) -> _Listing:
        changed_at = os.lstat(folder).st_ctime_ns
        listing = self._listings.get(folder)
        if listing and listing.changed_at == changed_at:
            return listing
        with os.scandir(folder) as scan:
            entries = list(scan)
        dotted = {entry.name.lower() for entry in entries if entry.name[0] == "."}
        listing = _Listing(
            changed_at,
            folders=[entry.path for entry in entries if entry.is_dir(follow_symlinks=False) and entry.name != ".git"],
            rule_files=[f"{folder}/{rule_file}" for rule_file, first in FIRST_NAMES.items() if first in dotted],
        )
        if time.time_ns() - changed_at > SETTLED_AFTER_NS:
            self._listings[folder] = listing
        return listing
