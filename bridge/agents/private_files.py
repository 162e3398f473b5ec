"""Writing the files and links of an agent's private directory."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from locum.bridge.system import files

# Agents search upwards for the user's instruction files, and an empty repository ends that search.
EMPTY_REPOSITORY = {".git/HEAD": "ref: refs/heads/main\n", ".git/objects/.keep": "", ".git/refs/.keep": ""}


def write_all(directory: Path, contents: Mapping[str, Any]) -> None:
    """Write each file whose content has changed, in the format of its suffix."""
    for name, content in contents.items():
        path = directory / name
        text = files.render(content, path.suffix)
        if not path.is_file() or path.read_bytes() != text.encode():
            files.write_private(path, text)


def link_all(directory: Path, targets: Mapping[str, str]) -> None:
    """Link each name to its target, if that exists. Whatever else has the name is removed."""
    for name, target in targets.items():
        link = directory / name
        if link.is_symlink() and os.readlink(link) == target:
            continue
        files.remove(link)
        if os.path.exists(target):
            files.make_private(link.parent)
            files.link(link, target)
