"""Works out which files the `glob` of a search selects."""

import os
import re
from dataclasses import dataclass
from glob import iglob
from itertools import islice
from typing import Self

from locum.bridge.errors import LocumError
from locum.bridge.wording import quoted
from locum.server.folder.matching import globs
from locum.server.folder.paths import Folder

MAX_NAMED_PATHS = 1_000
WILDCARD = re.compile(r"[*?[]")


@dataclass(frozen=True)
class FileSelection:
    """The files of a folder that match a glob and are not hidden.

    ripgrep's own --glob overrides .gitignore. An ignore file does not, but yields to a `!` line there.
    So `ignore_file` only saves ripgrep work, and `regex` decides.
    """

    folder: Folder
    ignore_file: str = ""
    """The content of an ignore file that leaves out what the glob does not match."""
    regex: re.Pattern[str] | None = None
    named_ignored: tuple[str, ...] = ()
    """The ignored files and folders that the glob names, which are searched all the same."""

    @classmethod
    def from_glob(cls, folder: Folder, text: str) -> Self:
        glob = re.sub(f"^{re.escape(str(folder.origin))}(/|$)", "./", text)
        if glob in ("", ".", "./"):
            return cls(folder)
        if glob.startswith(("/", "~/")) or ".." in glob.split("/"):
            raise LocumError("not_allowed", f"{quoted(text)} leads outside the folder.", "Give a glob relative to it.")
        alternatives = globs.expand_braces(glob.removeprefix("!"))
        patterns = [_to_gitignore_pattern(folder, each) for each in alternatives]
        any_pattern = "|".join(globs.to_regex(pattern) for pattern in patterns)
        if glob.startswith("!"):
            return cls(folder, "\n".join(patterns), re.compile(f"(?!(?:{any_pattern})(?:/|$)).*"))
        # Ignore everything, and then take back the folders and the matching files.
        ignore_lines = ["*", "!*/", *(f"!{pattern}" for pattern in patterns)]
        named = {name for each in alternatives for name in _named_paths(folder, each) if _is_ignored(folder, name)}
        return cls(folder, "\n".join(ignore_lines), regex=re.compile(any_pattern), named_ignored=tuple(sorted(named)))

    def includes(self, name: str) -> bool:
        if self.regex and not self.regex.fullmatch(name):
            return False
        return self.folder.shows(name)


def _named_paths(folder: Folder, glob: str) -> list[str]:
    """What a glob names up to its last plain name, such as `packages/a/dist` for `packages/*/dist/*.js`."""
    if os.path.lexists(folder.path / glob):
        return [os.path.normpath(glob)]
    names = [name for name in glob.split("/") if name not in ("", ".", "**")]
    while names and WILDCARD.search(names[-1]):
        names.pop()
    return list(islice(iglob("/".join(names), root_dir=folder.path, include_hidden=True), MAX_NAMED_PATHS))


def _is_ignored(folder: Folder, name: str) -> bool:
    path = folder.path / name
    # ripgrep follows a link that it is given by name, and opens a pipe.
    if path.is_symlink():
        return False
    if path.is_dir():
        return folder.shows(f"{name}/") and folder.ignores(name, is_folder=True)
    return path.is_file() and folder.shows(name) and folder.ignores(name)


def _to_gitignore_pattern(folder: Folder, glob: str) -> str:
    """A folder's name stands for everything in it, and an existing path such as `app/[id].tsx` for itself."""
    name = os.path.normpath(glob)
    if os.path.isdir(folder.path / name):
        return f"/{globs.escape(name)}/**"
    if os.path.isfile(folder.path / name):
        anchor = "/" if "/" in glob else ""
        return anchor + globs.escape(name)
    if glob.endswith("/"):
        glob += "**"
    return re.sub(r"^\./", "/", glob)
