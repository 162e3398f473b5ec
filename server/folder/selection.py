"""Works out which files the `glob` of a search selects."""

import os
import re
from dataclasses import dataclass
from typing import Self

from locum.bridge.errors import LocumError
from locum.server.folder import globs
from locum.server.folder.paths import Folder, quoted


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

    @classmethod
    def from_glob(cls, folder: Folder, text: str) -> Self:
        glob = re.sub(f"^{re.escape(str(folder.path))}(/|$)", "./", text)
        if glob in ("", ".", "./"):
            return cls(folder)
        if glob.startswith(("/", "~/")) or ".." in glob.split("/"):
            raise LocumError("not_allowed", f"{quoted(text)} leads outside the folder.", "Give a glob relative to it.")
        patterns = [_to_gitignore_pattern(folder, each) for each in globs.expand_braces(glob.removeprefix("!"))]
        any_pattern = "|".join(globs.to_regex(pattern) for pattern in patterns)
        if glob.startswith("!"):
            ignore_lines = patterns
            regex = f"(?!(?:{any_pattern})(?:/|$)).*"
        else:
            # Ignore everything, and then take back the folders and the matching files.
            ignore_lines = ["*", "!*/", *(f"!{pattern}" for pattern in patterns)]
            regex = any_pattern
        return cls(folder, "\n".join(ignore_lines), re.compile(regex))

    def includes(self, name: str) -> bool:
        if self.regex and not self.regex.fullmatch(name):
            return False
        return self.folder.shows(name)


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
