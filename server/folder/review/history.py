"""Shows the commits of a path, or those behind some lines of a file. This blocks its thread."""

import os
import re
from collections.abc import Mapping
from itertools import groupby

from locum.bridge.errors import LocumError
from locum.bridge.wording import label, quoted, shortened
from locum.server.folder.content.reading import load
from locum.server.folder.git import branches, filters
from locum.server.folder.git.branches import SHORT_ID
from locum.server.folder.git.commits import Commit, list_commits
from locum.server.folder.pages import first_page
from locum.server.folder.paths import Folder
from locum.server.folder.review.comparison import find_commit
from locum.server.folder.review.scope import Scope, checked_name

DEFAULT_COMMITS = 30
MAX_COMMITS = 200
MAX_BLAMED_LINES = 100
MAX_LINE_CHARACTERS = 120
# The commit and the number of one line, in `git blame --porcelain`.
BLAMED_LINE = re.compile(rb"^([0-9a-f]{40,}) \d+ (\d+)", re.MULTILINE)
BLAMED_TEXT = re.compile(rb"^\t(.*)", re.MULTILINE)
HOW_TO_SEE_ONE = 'show_changes(base="ID^!") shows a commit.'
SHALLOW = "This clone is shallow, so its oldest commit stands for all earlier ones."


def show(folder: Folder, env: Mapping[str, str], *, path: str, line: int, count: int) -> str:
    """Without a `line`, `count` is a number of commits."""
    folder = folder.with_cached_rules()
    name = checked_name(folder, path)
    if line and name:
        name = folder.name_of(folder.resolve(path))  # The lines of a link are those that read_file shows.
    if name and not (folder.path / name).is_dir() and not folder.shows(name):
        raise LocumError("not_allowed", f"{quoted(path)} is hidden.", "Go on without it.")
    scope = Scope.open(folder, env, name)
    try:
        text = _blame(scope, line, count or 1) if line else _log(scope, count or DEFAULT_COMMITS)
    except LocumError:
        if find_commit(scope.git, "HEAD"):
            raise
        return "This branch has no commit yet. show_changes shows its files."
    return f"{text}\n({SHALLOW})" if branches.is_shallow(scope.git) else text


def _log(scope: Scope, count: int) -> str:
    count = min(count, MAX_COMMITS)
    is_file = (scope.folder.path / scope.name).is_file()
    follow = ["--follow"] if is_file else []
    commits = list_commits(scope.git, [f"--max-count={count + 1}", *follow, "HEAD", *scope.log_paths])
    what = quoted(scope.name) if scope.name else "this folder"
    if not commits:
        return f"No commit has touched {what}."
    heading = f"Commits of {what} on {branches.describe_head(scope.git.dirs)}, newest first. {HOW_TO_SEE_ONE}"
    page, _ = first_page([heading, *map(str, commits[:count])])
    shown = len(page) - 1
    if shown < len(commits):
        page.append(_older_note(commits[shown], can_raise=shown == count < MAX_COMMITS))
    return "\n".join(page)


def _older_note(next_commit: Commit, *, can_raise: bool) -> str:
    advice = f"Raise `lines`, up to {MAX_COMMITS}, or narrow `path`." if can_raise else "Narrow `path` to see them."
    return f"(There are older commits, from {next_commit.id[:SHORT_ID]} back. {advice})"


def _blame(scope: Scope, first: int, count: int) -> str:
    path = scope.folder.path / scope.name
    if not scope.name or path.is_dir():
        raise LocumError("bad_input", "`line` needs a file as `path`.", "Name one, or leave `line` out for the log.")
    data = load(path, scope.name)
    total = data.removesuffix(b"\n").count(b"\n") + 1 if data else 0
    if not scope.folder.tracks(scope.name):
        return f"{quoted(scope.name)} is not in git yet, so no commit is behind its lines."
    if filters.filters_of(scope.git, [scope.pathspec]):
        cause = f"{quoted(scope.name)} is behind a git filter, which is not run, so its lines cannot be traced."
        raise LocumError("bad_input", cause, "Leave `line` out for its log.")
    if first > total:
        raise LocumError("bad_input", f"{quoted(scope.name)} ends at line {total}.", "Ask for an earlier `line`.")
    last = min(first + count - 1, total)
    last_shown = min(last, first + MAX_BLAMED_LINES - 1)
    contents = ["--contents", os.fspath(path)] if scope.folder.is_draft else []
    # A configured file of revisions to ignore can be any file, and git quotes its content in errors.
    options = ["--porcelain", "--no-textconv", "--no-ignore-revs-file", *contents, f"-L{first},{last_shown}"]
    output = scope.git.run("blame", *options, "--", scope.pathspec)
    page, has_more = first_page(_blame_lines(scope, output))
    if has_more or last_shown < last:
        page.append("(There is more. Ask for fewer `lines`, or from a later `line`.)")
    return "\n".join(page)


def _blame_lines(scope: Scope, output: bytes) -> list[str]:
    blamed = list(zip(BLAMED_LINE.findall(output), BLAMED_TEXT.findall(output), strict=True))
    lines = [f"Lines of {label(scope.name)}, under the commit that last changed them. {HOW_TO_SEE_ONE}"]
    ids: dict[str, None] = {}
    for raw_id, same_commit in groupby(blamed, lambda each: each[0][0]):
        commit_id = raw_id.decode()
        if commit_id.strip("0"):
            ids[commit_id] = None
            lines.append(commit_id[:SHORT_ID])
        else:
            lines.append("Not committed yet")
        for (_, number), raw_text in same_commit:
            text = raw_text.decode(errors="replace").removesuffix("\r")
            lines.append(f"  {int(number)}\t{shortened(text, MAX_LINE_CHARACTERS)}")
    if ids:
        lines.append("")
        for commit in list_commits(scope.git, ["--no-walk", *ids, "--"]):
            lines += commit.in_full()
    return lines
