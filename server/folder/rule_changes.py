"""Notices which rule files an agent is about to change, and has their present text kept. Paths are on disk."""

import os

from locum.server.folder import names
from locum.server.folder.hidden import HiddenRules
from locum.server.folder.kept_rules import Record
from locum.server.folder.location import Location
from locum.server.folder.patterns import is_within, normalize
from locum.server.folder.rule_files import read_rules, user_settings


def before_edit(rules: HiddenRules, location: Location, path: str) -> None:
    """`path` is a file or a folder that will be written, moved or deleted."""
    if rules.kept is None:
        return
    affected = [each for each in _rule_files_above(rules, location, path) if _is_changed_with(each, path)]
    if os.path.isdir(path):
        affected += rules.finder.beneath(path)
    for rule_file in affected:
        original = location.as_original(rule_file)
        rules.kept.keep(original, read_rules(original))


def before_command(rules: HiddenRules, location: Location, folder: str) -> None:
    if rules.kept:
        rules.kept.start_command(folder, _record(rules, location, folder))


def after_command(rules: HiddenRules, location: Location, folder: str) -> None:
    if rules.kept:
        rules.kept.end_command(folder, _record(rules, location, folder))


def _record(rules: HiddenRules, location: Location, folder: str) -> Record:
    paths = [*rules.finder.beneath(folder), *_rule_files_above(rules, location, folder)]
    texts = {location.as_original(path): read_rules(path) for path in paths}
    return Record({path: text for path, text in texts.items() if text}, location.as_original(folder))


def _rule_files_above(rules: HiddenRules, location: Location, path: str) -> list[str]:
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
