"""Reads the `base` of show_changes, and works out which two states it compares."""

import os
import re
from dataclasses import dataclass

from locum.bridge.errors import LocumError
from locum.bridge.wording import label, quoted
from locum.server.folder.git import branches
from locum.server.folder.git.branches import SHORT_ID
from locum.server.folder.git.runner import Git

MAX_BRANCHES_NAMED = 10
PLAIN_REVISION = re.compile(r"\w[\w/-]*(~\d*)?")
FORMS = "`base` takes a branch or commit, staged, A..B, A...B or COMMIT^!."
DEEPEN = "This clone is shallow; the user can run `git fetch --unshallow`."


@dataclass(frozen=True)
class Comparison:
    """Two states of a repository. Git gets only the ids in here, never a caller's text."""

    title: str
    old: str
    """The id of a commit, or of the empty tree."""
    new: str
    """The id of a commit, or "files" for the working tree, or "index"."""
    commits: tuple[str, ...] = ()
    """Arguments for `git log` that select the commits between the two."""
    notes: tuple[str, ...] = ()


def compare(git: Git, base: str) -> Comparison:
    base = base.strip()
    if base == "staged":
        return Comparison(f"Staged changes on {branches.describe_head(git.dirs)}.", _head(git), "index")
    if base in ("", "HEAD"):
        return _uncommitted(git)
    if base.endswith("^!"):
        return _one_commit(git, base.removesuffix("^!"))
    for dots in ("...", ".."):
        left, found, right = base.partition(dots)
        if found:
            return _range(git, left or "HEAD", right or "HEAD", from_merge_base=dots == "...")
    return _since_merge_base(git, base)


def find_commit(git: Git, revision: str) -> str | None:
    """Only a commit will do: a blob or a sub-tree would show its content under names that pass the path check."""
    if revision.startswith(("-", "^")):
        return None
    found = git.ask("rev-parse", "--verify", "--quiet", f"{revision}^{{commit}}")
    return found if found and re.fullmatch("[0-9a-f]+", found) else None


def _uncommitted(git: Git) -> Comparison:
    head = branches.describe_head(git.dirs)
    notes = []
    lead = branches.lead(git)
    if lead and lead.commits:
        notes.append(f'Not shown: HEAD is {lead}. show_changes(base="{lead.base}") includes that work.')
    title = f"Uncommitted changes on {head}: staged, unstaged and new files."
    return Comparison(title, _head(git), "files", notes=tuple(notes))


def _since_merge_base(git: Git, base: str) -> Comparison:
    other = _commit(git, base)
    head = _commit(git, "HEAD")
    start = _merge_base(git, other, head)
    title = (
        f"Changes on {branches.describe_head(git.dirs)} since {start[:SHORT_ID]}, "
        f"its merge base with {label(base)}, with uncommitted work and new files."
    )
    notes = []
    nearest = branches.lead(git, over=base)
    if nearest and nearest.base != base and base != branches.current_branch(git.dirs):
        notes.append(f'Some of this is already in {nearest.base}. base="{nearest.base}" leaves that out.')
    return Comparison(title, start, "files", commits=(head, f"^{other}"), notes=tuple(notes))


def _range(git: Git, left: str, right: str, *, from_merge_base: bool) -> Comparison:
    old = _commit(git, left)
    new = _commit(git, right)
    commits = (new, f"^{old}")
    if from_merge_base:
        start = _merge_base(git, old, new)
        title = f"Changes in {label(right)} since {start[:SHORT_ID]}, its merge base with {label(left)}."
        return Comparison(title, start, new, commits=commits)
    title = f"Changes from {label(left)} ({old[:SHORT_ID]}) to {label(right)} ({new[:SHORT_ID]})."
    notes = []
    if git.ask("merge-base", "--is-ancestor", old, new) is None:
        notes.append("The first has commits that the second lacks, and they appear undone. A...B leaves them out.")
    return Comparison(title, old, new, commits=commits, notes=tuple(notes))


def _one_commit(git: Git, revision: str) -> Comparison:
    commit, *parents = _with_parents(git, revision)
    if not parents and _has_lost_parents(git, commit):
        raise LocumError("bad_input", f"The parent of {quoted(revision)} is missing, so its change is unknown.", DEEPEN)
    against = ", a merge, against its first parent" if len(parents) > 1 else ""
    old = parents[0] if parents else _empty_tree(git)
    return Comparison(f"Changes in commit {commit[:SHORT_ID]}{against}.", old, commit, commits=("--no-walk", commit))


def _with_parents(git: Git, revision: str) -> list[str]:
    """The ids of a commit and of its parents. For most spellings, one run of git tells both."""
    if PLAIN_REVISION.fullmatch(revision) and (ids := git.ask("rev-parse", f"{revision}^0", f"{revision}^@", "--")):
        return ids.split()[:-1]
    commit = _commit(git, revision)
    return [commit, *git.run("rev-parse", f"{commit}^@").decode().split()]


def _has_lost_parents(git: Git, commit: str) -> bool:
    """The oldest commit of a shallow clone seems to have no parent, but its own text names one."""
    headers, _, _ = git.run("cat-file", "commit", commit).partition(b"\n\n")
    return b"\nparent " in headers


def _head(git: Git) -> str:
    return find_commit(git, "HEAD") or _empty_tree(git)


def _empty_tree(git: Git) -> str:
    return git.run("hash-object", "-t", "tree", os.devnull).decode().strip()


def _commit(git: Git, revision: str) -> str:
    if commit := find_commit(git, revision):
        return commit
    cause = f"{quoted(revision)} in `base` is not a commit."
    if not find_commit(git, "HEAD"):
        raise LocumError("bad_input", cause, "This branch has no commit yet. Leave `base` out to see all its files.")
    newest = ("--sort=-committerdate", f"--count={MAX_BRANCHES_NAMED}", "--format=%(refname:short)")
    names = git.run("for-each-ref", *newest, "refs/heads", "refs/remotes").decode(errors="replace").split()
    advice = [FORMS]
    if names:
        advice.append(f"The newest branches are {', '.join(name[:100] for name in names)}.")
    if branches.is_shallow(git):
        advice.append(DEEPEN)
    raise LocumError("bad_input", cause, " ".join(advice))


def _merge_base(git: Git, one: str, other: str) -> str:
    if start := git.ask("merge-base", one, other):
        return start
    advice = "A..B compares the two directly, with the work of both sides."
    if branches.is_shallow(git):
        advice = f"{DEEPEN} {advice}"
    cause = f"{one[:SHORT_ID]} and {other[:SHORT_ID]} have no common ancestor here."
    raise LocumError("bad_input", cause, advice)
