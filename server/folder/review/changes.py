"""Shows a diff a page at a time, after a summary that says what it holds and lacks. This blocks its thread."""

import io
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate, groupby, islice

from anyio import from_thread

from locum.bridge.errors import LocumError
from locum.bridge.wording import counted, indented, label, quoted
from locum.server.folder.git.commits import list_commits
from locum.server.folder.git.runner import Git
from locum.server.folder.matching.path_text import is_within
from locum.server.folder.observations import ServedPart
from locum.server.folder.pages import first_page
from locum.server.folder.paths import Folder
from locum.server.folder.review import patches
from locum.server.folder.review.comparison import Comparison, compare
from locum.server.folder.review.diff import Diff
from locum.server.folder.review.patches import FilePatch
from locum.server.folder.review.scope import Scope, checked_name

MAX_ROW_BYTES = 4_000
MAX_COMMITS_LISTED = 20
MAX_FILES_LISTED = 150
MAX_OMISSIONS_LISTED = 40
LONG_LINE = re.compile(rb"\n[^\n]{%d}" % (MAX_ROW_BYTES + 1))
# As many whole characters as fit in a row, or as many bytes if they are not UTF-8.
ROW = re.compile(rb".{1,%d}(?![\x80-\xbf])|.{1,%d}" % (MAX_ROW_BYTES, MAX_ROW_BYTES))


@dataclass(frozen=True)
class DiffPage:
    """One page, and how much of each changed file is on it."""

    text: str
    parts: list[ServedPart]
    within: str
    """The path to which the diff was narrowed, or "" if it is whole."""


@dataclass(frozen=True)
class _Section:
    """One file's rows of the diff."""

    name: str
    data: bytes

    @property
    def rows(self) -> int:
        return self.data.count(b"\n")


def show(folder: Folder, env: Mapping[str, str], *, base: str, path: str, first: int) -> DiffPage:
    """The page that starts at line `first` of the changes that `base` selects."""
    folder = folder.with_cached_rules()
    scope = Scope.open(folder, env, checked_name(folder, path))
    comparison = compare(scope.git, base)
    commit_lines = scope.git.in_background(lambda git: _commit_lines(git, comparison, scope.log_paths))
    diff = Diff(folder)
    diff.add_comparison(scope, comparison)
    heading = [comparison.title, *comparison.notes]
    if scope.nested_prefix:
        heading.insert(0, f"In the repository at {label(scope.nested_prefix)}:")
    heading += commit_lines.result()
    return _page(heading, diff, name=scope.name, first=first)


def show_draft(folder: Folder, patch: bytes, *, path: str, first: int) -> DiffPage:
    """The page that starts at line `first` of a draft's own changes."""
    folder = folder.with_cached_rules()
    name = checked_name(folder, path)
    diff = Diff(folder)
    found = (each.without_binary_data() for each in patches.split_by_file(patch))
    diff.add(each for each in found if not name or any(is_within(side, name) for side in each.names))
    heading = ["The changes in this draft that are not yet applied to the user's folder."]
    if folder.is_repository:
        heading.append('base="HEAD" also shows the user\'s own uncommitted work.')
    return _page(heading, diff, name=name, first=first)


def _commit_lines(git: Git, comparison: Comparison, paths: list[str]) -> list[str]:
    if not comparison.commits:
        return []
    commits = list_commits(git, [f"--max-count={MAX_COMMITS_LISTED + 1}", *comparison.commits, *paths])
    if not commits:
        return []
    if len(commits) == 1:
        return ["1 commit:", *(f"  {line}" for line in commits[0].in_full())]
    title = f"{len(commits)} commits, newest first:"
    if len(commits) > MAX_COMMITS_LISTED:
        total = int(git.run("rev-list", "--count", *comparison.commits, *paths))
        title = f"The newest {MAX_COMMITS_LISTED} of {total:,} commits:"
    return [title, *(f"  {commit}" for commit in commits[:MAX_COMMITS_LISTED])]


def _summary(heading: list[str], diff: Diff, name: str) -> list[str]:
    lines = list(heading)
    where = f" in {label(name)}" if name else ""
    if diff.submodules:
        lines.append("Submodules whose uncommitted changes are included:")
        lines += indented([label(each) for each in diff.submodules], MAX_OMISSIONS_LISTED)
    if diff.omissions:
        omissions = sorted({f"{label(each.name)}: {each.reason}" for each in diff.omissions})
        lines += ["Left out:", *indented(omissions, MAX_OMISSIONS_LISTED, "A `path` names the others.")]
    if diff.patches:
        files = [_file_line(list(same)) for _, same in groupby(diff.patches, lambda patch: patch.name)]
        added = sum(patch.added for patch in diff.patches)
        removed = sum(patch.removed for patch in diff.patches)
        lines.append(f"{counted(len(files), 'file')}{where}, +{added} -{removed}:")
        lines += [*indented(files, MAX_FILES_LISTED, "All are in the patch, and a `path` lists a part."), ""]
    elif diff.omissions:
        lines.append(f"No other changes{where}.")
    elif name and not (diff.folder.path / name).exists():
        lines.append(f"No changes{where}, and there is no such path now.")
    else:
        lines.append(f"No changes{where}.")
    return lines


def _file_line(same_file: list[FilePatch]) -> str:
    """A file has two patches if its type changed, as from a file to a link."""
    patch = same_file[0]
    status = patch.status if len(same_file) == 1 else "T"
    names = " -> ".join(map(label, patch.names))
    if patch.is_binary:
        return f"{status} {names} (binary)"
    return f"{status} {names} +{sum(each.added for each in same_file)} -{sum(each.removed for each in same_file)}"


def _page(heading: list[str], diff: Diff, *, name: str, first: int) -> DiffPage:
    summary = _summary(heading, diff, name)
    sections = [_Section("", _wrapped("\n".join([*summary, ""]).encode(errors="surrogateescape")))]
    for file_name, same_file in groupby(diff.patches, lambda patch: patch.name):
        from_thread.check_cancelled()
        sections.append(_Section(file_name, _wrapped(b"".join(patch.data for patch in same_file))))
    starts = list(accumulate((section.rows for section in sections), initial=1))
    total = starts[-1] - 1
    if first > total:
        cause = f"The diff ends before line {first}: it has {total}."
        raise LocumError("bad_input", cause, "`line` counts the lines of the diff, not of a file. Ask for less.")
    page, has_more = first_page(_rows_from(sections, starts, first))
    end = first + len(page)
    parts = []
    for section, start, stop in zip(sections[1:], starts[1:], starts[2:], strict=False):
        served = range(max(first, start) - start, min(end, stop) - start)
        parts.append(ServedPart(section.name, hash(section.data), rows=stop - start, served=served))
    for omission in diff.omissions:
        if omission.is_change:
            parts.append(ServedPart(omission.name, hash(omission), rows=None, served=range(0)))
    if has_more:
        page.append(_continuation_note(sections, starts, range(first, end)))
    return DiffPage("\n".join(page), parts, within=name)


def _wrapped(data: bytes) -> bytes:
    """Break long lines into rows, so that every part of a line is on some page."""
    if len(data) <= MAX_ROW_BYTES or not LONG_LINE.search(b"\n" + data):
        return data
    return b"\n".join(b"\n\\ ".join(ROW.findall(line)) for line in data.split(b"\n"))


def _rows_from(sections: list[_Section], starts: list[int], first: int) -> Iterator[str]:
    for section, start, stop in zip(sections, starts, starts[1:], strict=False):
        if stop > first:
            for row in islice(io.BytesIO(section.data), max(first - start, 0), None):
                yield row[:-1].decode(errors="replace")


def _continuation_note(sections: list[_Section], starts: list[int], shown: range) -> str:
    note = (
        f"Lines {shown.start}-{shown.stop - 1} of {starts[-1] - 1}. "
        f"For more, call show_changes with the same arguments and line={shown.stop}."
    )
    for section, start in zip(sections, starts, strict=False):
        if start == shown.stop:
            break
        if start > shown.stop:
            note += f" The next file, {quoted(section.name[-80:])}, starts at line {start}."
            break
    return f"({note})"
