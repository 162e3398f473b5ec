"""Says which branch a working tree is on, and how far that is ahead of the main branch."""

import os
from dataclasses import dataclass
from functools import lru_cache

from locum.bridge.system.cache import stamp
from locum.bridge.wording import counted, label
from locum.server.folder.content.reading import read_text
from locum.server.folder.git.layout import GitDirs
from locum.server.folder.git.runner import Git

USUAL_MAIN_BRANCHES = ("main", "master", "trunk", "develop")
REMOTES = ("origin", "upstream")
SHORT_ID = 10


@dataclass(frozen=True)
class Lead:
    """How many commits HEAD has that the branch `base` lacks."""

    base: str
    commits: int

    def __str__(self) -> str:
        return f"{counted(self.commits, 'commit')} ahead of {label(self.base)}"


def current_branch(dirs: GitDirs) -> str | None:
    """None if HEAD is detached, or kept in a format that only git can read."""
    head = read_text(f"{dirs.own}/HEAD").strip()
    branch = head.removeprefix("ref: refs/heads/")
    return None if branch in (head, ".invalid") else branch


def describe_head(dirs: GitDirs) -> str:
    if branch := current_branch(dirs):
        return f"branch {label(branch[:200])}"
    head = read_text(f"{dirs.own}/HEAD").strip()
    return f"detached HEAD {head[:SHORT_ID]}" if head.isalnum() else "HEAD"


def is_shallow(git: Git) -> bool:
    return os.path.exists(f"{git.dirs.common}/shallow")


def lead(git: Git, over: str | None = None) -> Lead | None:
    """The lead over a branch, by default the main one. Of its local and remote copies, the nearest counts."""
    branch = current_branch(git.dirs)
    names = (over,) if over else _main_branches(git)
    refs = [f"heads/{branch}", *(ref for name in names for ref in _copies(name))]
    files = [f"{git.dirs.own}/HEAD", f"{git.dirs.own}/reftable/tables.list"]
    files += [f"{git.dirs.common}/{name}" for name in ("packed-refs", "shallow", "reftable/tables.list")]
    files += [f"{git.dirs.common}/refs/{ref}" for ref in refs]
    # The answer holds until one of these files changes.
    return _find_lead(git, names, stamps=tuple(map(stamp, files)))


def _main_branches(git: Git) -> tuple[str, ...]:
    default = read_text(f"{git.dirs.common}/refs/remotes/origin/HEAD").strip()
    if default.startswith("ref: "):
        return (default.removeprefix("ref: refs/remotes/origin/"), *USUAL_MAIN_BRANCHES)
    return USUAL_MAIN_BRANCHES


def _copies(name: str) -> list[str]:
    return [f"heads/{name}", *(f"remotes/{remote}/{name}" for remote in REMOTES)]


@lru_cache(maxsize=64)
def _find_lead(git: Git, names: tuple[str, ...], stamps: object) -> Lead | None:
    wanted = [f"refs/{ref}" for name in names for ref in _copies(name)]
    listing = git.ask("for-each-ref", "--format=%(refname) %(objectname)", *wanted) or ""
    ids = dict(line.removeprefix("refs/").split(" ") for line in listing.split("\n") if line)
    main = next((name for name in names if any(ref in ids for ref in _copies(name))), None)
    if main is None:
        return None
    own = f"heads/{current_branch(git.dirs)}"
    leads: dict[str, Lead] = {}
    for ref in _copies(main):
        if ref == own or ref not in ids or ids[ref] in leads:
            continue
        if count := git.ask("rev-list", "--count", f"{ids[ref]}..HEAD", "--"):
            leads[ids[ref]] = Lead(ref.partition("/")[2], int(count))
    return min(leads.values(), key=lambda each: each.commits, default=None)
