"""Lists the files that a draft's copy gets, within its limits."""

import os
import stat
from contextlib import suppress
from dataclasses import dataclass, field

from locum.bridge.errors import LocumError
from locum.bridge.wording import some_files
from locum.server.changes.git import ConversationGit
from locum.server.changes.tracking.ignore_rules import IgnoreRules
from locum.server.changes.tracking.tree import Tree

BLOCK_BYTES = 4096

Found = tuple[str, os.stat_result]


@dataclass(frozen=True)
class Limit:
    """A number of files, and the room that they take on disk."""

    files: int
    bytes: int


SOURCE_LIMIT = Limit(files=200_000, bytes=2_000_000_000)
IGNORED_LIMIT = Limit(files=500_000, bytes=5_000_000_000)


class _OverLimitError(Exception):
    """A listing has passed its limit, and was given up."""


@dataclass
class Listing:
    """Files, links and folders to copy. A folder comes before what is in it."""

    limit: Limit
    found: list[Found] = field(default_factory=list)
    bytes: int = 0

    def add(self, name: str, status: os.stat_result) -> bool:
        """Returns whether `name` is a folder."""
        self.found.append((name, status))
        self.bytes += max(status.st_size, BLOCK_BYTES)
        if len(self.found) > self.limit.files or self.bytes > self.limit.bytes:
            raise _OverLimitError
        return stat.S_ISDIR(status.st_mode)


def list_files(tree: Tree, git: ConversationGit) -> tuple[Listing, Listing, list[str]]:
    """The files that git does not ignore, the ignored ones that fit, and notes on what is left out."""
    rules = IgnoreRules(tree, git)
    sources = Listing(SOURCE_LIMIT)
    ignored_tops: list[Found] = []

    def visit(name: str, status: os.stat_result) -> bool:
        if tree.is_off_limits(name):
            return False
        if rules.lists(name):
            ignored_tops.append((name, status))
            return False
        return sources.add(name, status)

    try:
        unreadable = tree.walk(visit)
    except _OverLimitError:
        raise LocumError(
            "limit",
            cause=f"The folder is too large for a draft: it has over {SOURCE_LIMIT.files:,} files "
            f"or {SOURCE_LIMIT.bytes:,} bytes that git does not ignore.",
            advice="Set `cwd` to a smaller folder, name the bulky files in .gitignore, or ask without `draft`.",
        ) from None
    ignored, too_large = _list_ignored(tree, ignored_tops)
    notes = []
    if unreadable:
        notes.append(f"These folders cannot be read, and are empty in the draft: {some_files(unreadable)}.")
    if too_large:
        notes.append(f"These ignored files are too large, and are not in the draft: {some_files(too_large)}.")
    return sources, ignored, notes


def _list_ignored(tree: Tree, tops: list[Found]) -> tuple[Listing, list[str]]:
    """Each ignored folder is taken whole or not at all, and the small ones first."""
    listings = {}
    too_large = []
    for name, status in tops:
        try:
            listings[name] = _list_whole(tree, name, status)
        except _OverLimitError:
            too_large.append(name)
    taken = Listing(IGNORED_LIMIT)
    for name, listing in sorted(listings.items(), key=lambda item: item[1].bytes):
        files_fit = len(taken.found) + len(listing.found) <= IGNORED_LIMIT.files
        if files_fit and taken.bytes + listing.bytes <= IGNORED_LIMIT.bytes:
            taken.found += listing.found
            taken.bytes += listing.bytes
        else:
            too_large.append(name)
    return taken, too_large


def _list_whole(tree: Tree, top: str, top_status: os.stat_result) -> Listing:
    listing = Listing(IGNORED_LIMIT)
    if listing.add(top, top_status):
        with suppress(FileNotFoundError):
            tree.walk(lambda name, status: not tree.is_off_limits(name) and listing.add(name, status), top)
    return listing
