"""Shows the diff of a working tree, a page at a time and without its hidden files."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice, tee

from anyio import from_thread, to_thread

from locum.bridge.errors import LocumError
from locum.server.folder import patches
from locum.server.folder.git import USE_OTHER_TOOLS, Git
from locum.server.folder.pages import first_page
from locum.server.folder.paths import Folder, quoted

MAX_ROW_CHARACTERS = 4_000
# `git diff` would refresh the index, and a look into a submodule would run git under the submodule's configuration.
DIFF = ("diff-index", "--patch", "--find-renames", "--no-ext-diff", "--no-textconv", "--ignore-submodules=dirty")


async def show(folder: Folder, env: Mapping[str, str], base: str, first: int) -> str:
    """One page of the folder's changes against the commit `base`, from line `first` of the diff."""
    top = folder.repository
    if top is None:
        raise LocumError("bad_input", "The folder is not in a git repository.", USE_OTHER_TOOLS)
    git = await Git.open(top, env)
    lines = await _diff_lines(git, folder, await git.resolve_base(base))
    return await to_thread.run_sync(_render_page, lines, base, first)


async def _diff_lines(git: Git, folder: Folder, base_id: str) -> Iterator[str]:
    """The lines of the whole diff. The iterator reads files, so it must be consumed in a worker thread."""
    prefix = "".join(f"{name}/" for name in folder.path.relative_to(git.top).parts)
    pathspec = prefix or "."
    patch = await git.run(*DIFF, f"--relative={prefix}", base_id, "--", pathspec)
    untracked = await git.names("ls-files", "--others", "--exclude-standard", "-z", "--", pathspec)
    new_names = (name.removeprefix(prefix) for name in untracked)
    return chain(_tracked_lines(folder, patch), _untracked_lines(folder, new_names))


def _tracked_lines(folder: Folder, patch: bytes) -> Iterator[str]:
    for file_patch in patches.split_by_file(patch):
        from_thread.check_cancelled()
        names = file_patch.names()
        visible = [name for name in names if folder.shows(name)]
        if visible == names:
            yield from file_patch.lines()
        elif visible:
            yield f"{quoted(visible[0])} is left out, as it was renamed from or to a hidden file."


def _untracked_lines(folder: Folder, names: Iterable[str]) -> Iterator[str]:
    for name in names:
        from_thread.check_cancelled()
        if folder.shows(name):
            yield from patches.new_file_lines(folder.path / name, name)


def _render_page(lines: Iterator[str], base: str, first: int) -> str:
    rows, same_rows = tee(islice(_wrap(lines), first - 1, None))
    page, has_more = first_page(rows)
    del rows  # Otherwise tee would keep every row that is read from here on.
    if not page and first > 1:
        raise LocumError("bad_input", f"The diff ends before line {first}.", "Ask for an earlier `line`.")
    if not page:
        return f"No changes against {quoted(base)}. Hidden files are left out."
    if has_more:
        later_rows = islice(same_rows, len(page), None)
        page.append(_continuation_note(later_rows, next_line=first + len(page)))
    return "\n".join(page)


def _wrap(lines: Iterator[str]) -> Iterator[str]:
    """Break long lines into rows, so that every part of a line is on some page."""
    for line in lines:
        from_thread.check_cancelled()
        yield line[:MAX_ROW_CHARACTERS]
        for start in range(MAX_ROW_CHARACTERS, len(line), MAX_ROW_CHARACTERS):
            yield "\\ " + line[start : start + MAX_ROW_CHARACTERS]


def _continuation_note(later_rows: Iterator[str], next_line: int) -> str:
    note = f"For more, call show_changes with the same base and line={next_line}."
    headings = (number for number, row in enumerate(later_rows, next_line) if row.startswith(patches.HEADING))
    next_file_line = next(headings, next_line)
    if next_file_line > next_line:
        note += f" The next file starts at line {next_file_line}."
    return f"({note})"
