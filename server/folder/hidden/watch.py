"""Notices which rule files an agent is about to change, and has their present text kept. Paths are on disk."""

import os

from locum.server.folder import names
from locum.server.folder.content.reading import read_text
from locum.server.folder.hidden.deny_rules import only_deny_rules, user_settings
from locum.server.folder.hidden.earlier_rules import Record
from locum.server.folder.hidden.location import Location
from locum.server.folder.hidden.root_rules import RootRules
from locum.server.folder.matching.path_text import is_within, normalize


def before_edit(rules: RootRules, location: Location, path: str) -> None:
    """`path` is a file or a folder that will be written, moved or deleted."""
    if rules.kept is None:
        return
    affected = [each for each in _rule_files_above(rules, location, path) if _is_changed_with(each, path)]
    if os.path.isdir(path):
        affected += rules.finder.beneath(path)
    for rule_file in affected:
        original = location.as_original(rule_file)
        rules.kept.keep(original, _rules_in(original))


def before_command(rules: RootRules, location: Location, folder: str) -> None:
    if rules.kept:
        rules.kept.start_command(folder, _record(rules, location, folder))


def after_command(rules: RootRules, location: Location, folder: str) -> None:
    if rules.kept:
        rules.kept.end_command(folder, _record(rules, location, folder))


def _record(rules: RootRules, location: Location, folder: str) -> Record:
    paths = [*rules.finder.beneath(folder), *_rule_files_above(rules, location, folder)]
    texts = {location.as_original(path): _rules_in(path) for path in paths}
    return Record({path: text for path, text in texts.items() if text}, location.as_original(folder))


def _rule_files_above(rules: RootRules, location: Location, path: str) -> list[str]:
    """The places of the user's rule files, and of those in the folders from `path` up to the root."""
    paths = user_settings(rules.env)
    folder = location.as_original(path)
    while rules.is_beneath_root(folder):
        folder = os.path.dirname(folder)
        paths += [location.on_disk(os.path.join(folder, name)) for name in names.RULE_FILES]
    return paths


def _is_changed_with(rule_file: str, path: str) -> bool:
    """A rule file may be a link, or lie in a linked folder, and then it changes with the link's target."""
    spellings = [rule_file, os.path.realpath(rule_file)] if os.access(rule_file, os.F_OK) else [rule_file]
    return any(is_within(normalize(spelling), normalize(path)) for spelling in spellings)


def _rules_in(path: str) -> str:
    text = read_text(path)
    return only_deny_rules(text) if path.endswith(".json") else text
