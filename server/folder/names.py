"""The file names that mean something to the folder tools. They are data, in names.json."""

import json
from dataclasses import dataclass
from importlib import resources


@dataclass(frozen=True)
class UserSettings:
    """Where another tool keeps the user's settings."""

    variable: str
    """The environment variable that moves its folder."""
    folder: str
    """Its usual folder, relative to the home."""
    file: str


_NAMES = json.loads(resources.files("locum.server.folder").joinpath("names.json").read_bytes())

DEFAULT_HIDDEN: tuple[str, ...] = tuple(_NAMES["hidden"])
CREDENTIALS: tuple[str, ...] = tuple(_NAMES["credentials"])
CREDENTIAL_WORDS: tuple[str, ...] = tuple(_NAMES["credential_words"])
CONFIGURATION: tuple[str, ...] = tuple(_NAMES["configuration"])
SOURCE_SUFFIXES: tuple[str, ...] = tuple(_NAMES["source_suffixes"])
DEPENDENCY_FOLDERS: frozenset[str] = frozenset(_NAMES["dependency_folders"])
IGNORE_FILES: tuple[str, ...] = tuple(_NAMES["ignore_files"])
PROJECT_SETTINGS: tuple[str, ...] = tuple(_NAMES["project_settings"])
USER_SETTINGS = tuple(UserSettings(**entry) for entry in _NAMES["user_settings"])
INSTRUCTION_FILES: tuple[str, ...] = tuple(_NAMES["instruction_files"])
GITIGNORE = ".gitignore"
# Every file by which a folder can hide something in it.
RULE_FILES = (GITIGNORE, *IGNORE_FILES, *PROJECT_SETTINGS)
