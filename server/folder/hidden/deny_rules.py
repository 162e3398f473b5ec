"""Reads another tool's settings for rules such as `Read(./secrets/**)`, and turns them into patterns."""

import json
import os
import re
from collections.abc import Mapping
from functools import lru_cache

from locum.bridge.system import files, jsondata
from locum.server.folder import names
from locum.server.folder.matching import globs
from locum.server.folder.matching.patterns import Patterns, compiled

READ_RULE = re.compile(r"\s*Read\((.+)\)\s*")
DENY_LIST = re.compile(r'"deny"\s*:(.*?)(?="(?:allow|ask)"\s*:|\Z)', re.DOTALL)
# The folders at the start of a glob that hold no wildcard.
PLAIN_FOLDERS = re.compile(r"[^*?[\\]*/")


def user_settings(env: Mapping[str, str]) -> list[str]:
    """The paths of the user's own files that may hold deny rules."""
    paths = []
    for settings in names.USER_SETTINGS:
        if folder := env.get(settings.variable):
            paths.append(os.path.join(folder, settings.file))
        elif home := env.get("HOME"):
            paths.append(os.path.join(home, settings.folder, settings.file))
    return paths


@lru_cache(maxsize=256)
def deny_patterns(text: str, project: str, home: str) -> Patterns:
    """What a settings file denies reading, as patterns for absolute paths without their first slash."""
    lines = []
    for rule in _deny_rules(text):
        if read := READ_RULE.fullmatch(rule):
            for glob in _absolute_globs(read[1].strip(), project, home):
                lines += [glob, glob.rstrip("/") + "/**"]
    return compiled(tuple(lines))


def only_deny_rules(text: str) -> str:
    """A settings file without the rest of its content, which may hold keys."""
    rules = [rule for rule in _deny_rules(text) if READ_RULE.fullmatch(rule)]
    return json.dumps({"permissions": {"deny": rules}}) if rules else ""


def _deny_rules(text: str) -> list[str]:
    try:
        rules = jsondata.dig(files.parse(text, ".json"), "permissions", "deny")
    except ValueError:
        # A slip elsewhere in the file must not expose what its rules name.
        return re.findall(r'"([^"\n]*)"', "".join(DENY_LIST.findall(text)))
    return [rule for rule in rules if isinstance(rule, str)] if isinstance(rules, list) else []


def _absolute_globs(glob: str, project: str, home: str) -> list[str]:
    if glob.startswith("//"):
        return _with_links_followed("/", glob[2:])
    if glob.startswith("~/"):
        return _with_links_followed(home, glob[2:])
    if glob.startswith("/"):
        # One slash means the project, but people also write it for the top of the file system.
        return _with_links_followed(project, glob[1:]) + _with_links_followed("/", glob[1:])
    glob = glob.removeprefix("./")
    is_one_name = "/" not in glob.removesuffix("**").rstrip("/")
    anywhere = [f"{globs.escape(project.rstrip('/'))}/**/{glob}"] if is_one_name else []
    return anywhere + _with_links_followed(project, glob)


def _with_links_followed(start: str, glob: str) -> list[str]:
    """`glob` beneath `start`, as it is written and as the path check will meet it."""
    plain = PLAIN_FOLDERS.match(glob)
    folders = plain[0] if plain and "\0" not in glob else ""
    written = os.path.join(start, folders)
    spellings = {os.path.normpath(written), os.path.realpath(written)}
    return [f"{globs.escape(each.rstrip('/'))}/{glob[len(folders) :]}".removesuffix("/") for each in sorted(spellings)]
