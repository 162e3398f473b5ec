"""Plans where ripgrep looks: the folder, its tracked files that git ignores, and the ignored paths that are named."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from locum.bridge.errors import LocumError
from locum.server.folder.git.index import tracked_but_ignored
from locum.server.folder.git.runner import Git
from locum.server.folder.matching.path_text import prefix_in
from locum.server.folder.paths import Folder
from locum.server.folder.search.selection import FileSelection

# A command line holds this many names of any likely length.
NAMES_PER_WALK = 500


@dataclass(frozen=True)
class Walk:
    """One run of ripgrep."""

    arguments: list[str]
    includes: Callable[[str], bool]
    """Whether a file that it finds belongs in the result."""


def plan(selection: FileSelection, env: Mapping[str, str]) -> list[Walk]:
    """This blocks its thread."""
    folder = selection.folder
    tracked = [name for name in _tracked_but_ignored(folder, env) if selection.includes(name)]
    tracked = [name for name in tracked if (folder.path / name).is_file() and not (folder.path / name).is_symlink()]
    # ripgrep searches a file that it is given by name whatever the ignore files say, so the first run takes some.
    walks = [_folder_walk(selection, tracked[:NAMES_PER_WALK])]
    for names in _batches([*tracked[NAMES_PER_WALK:], *selection.named_ignored]):
        walks.append(Walk(["--no-ignore-vcs", *_as_arguments(names)], selection.includes))
    return walks


def _folder_walk(selection: FileSelection, tracked: list[str]) -> Walk:
    folder = selection.folder
    paths = [".", *_as_arguments(tracked)]
    if folder.is_repository and not folder.is_draft:
        return Walk(paths, selection.includes)
    # The ignore files above this folder on disk are not the project's, or not all of them.
    arguments = ["--no-require-git", "--no-ignore-parent", *paths]
    if (folder.is_root and not folder.is_draft) or folder.ignores(".", is_folder=True):
        return Walk(arguments, selection.includes)

    def includes(name: str) -> bool:
        return selection.includes(name) and (not folder.ignores(name) or folder.tracks(name))

    return Walk(arguments, includes)


def _tracked_but_ignored(folder: Folder, env: Mapping[str, str]) -> list[str]:
    top = folder.repository
    if top is None:
        return []
    try:
        names = tracked_but_ignored(Git.open(top, env))
    except LocumError:
        return []  # A search works without git.
    prefix = prefix_in(top, folder.origin)
    return [name.removeprefix(prefix) for name in names if name.startswith(prefix)]


def _batches(names: Sequence[str]) -> Iterator[Sequence[str]]:
    for start in range(0, len(names), NAMES_PER_WALK):
        yield names[start : start + NAMES_PER_WALK]


def _as_arguments(names: Sequence[str]) -> list[str]:
    return [f"./{name}" for name in names if "\n" not in name]
