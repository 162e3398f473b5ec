"""Notices which rule files an agent is about to change, and has their present text kept. Paths are on disk."""

import os
from collections import defaultdict
from dataclasses import dataclass

from locum.server.folder import names
from locum.server.folder.content.reading import read_text
from locum.server.folder.git.index import exclude_files
from locum.server.folder.hidden.deny_rules import only_deny_rules, user_settings
from locum.server.folder.hidden.earlier_rules import RuleTexts
from locum.server.folder.hidden.location import Location
from locum.server.folder.hidden.project_rules import ProjectRules
from locum.server.folder.hidden.root_rules import RootRules
from locum.server.folder.matching.path_text import folders_above, normalize


@dataclass(frozen=True)
class RuleWatch:
    """Make a new one for each edit, and for each end of a command."""

    rules: RootRules
    project: ProjectRules
    location: Location

    def before_edit(self, paths: set[str]) -> None:
        """Each of `paths` is a file or a folder that will be written, moved or deleted."""
        if self.rules.kept is None:
            return
        folders = set(filter(os.path.isdir, paths))
        files_by_folder = defaultdict(list)
        for path in paths - folders:
            files_by_folder[os.path.dirname(path)].append(path)
        affected: set[str] = set()
        for siblings in files_by_folder.values():
            affected.update(self._changed_above(siblings))
        for folder in folders:
            affected.update(self._changed_above([folder]), self._rule_files_beneath(folder))
        for rule_file in affected:
            original = self.location.as_original(rule_file)
            self.rules.kept.keep(original, _rules_in(original))

    def before_command(self, folder: str) -> None:
        if self.rules.kept:
            self.rules.kept.start_command(folder, self._record(folder))

    def after_command(self, folder: str) -> None:
        if self.rules.kept:
            self.rules.kept.end_command(folder, self._record(folder))

    def _changed_above(self, siblings: list[str]) -> list[str]:
        """The rule files that change with `siblings`. Those all have the same ones above them."""
        changed = set(map(normalize, siblings))
        return [each for each in self._rule_files_above(siblings[0]) if _is_changed_with(each, changed)]

    def _record(self, folder: str) -> RuleTexts:
        paths = [*self._rule_files_beneath(folder), *self._rule_files_above(folder)]
        texts = {self.location.as_original(path): _rules_in(path) for path in paths}
        return RuleTexts({path: text for path, text in texts.items() if text}, self.location.as_original(folder))

    def _rule_files_beneath(self, folder: str) -> list[str]:
        def is_dependency(path: str) -> bool:
            return self.project.is_dependency_folder(self.location.as_original(path))

        return self.rules.finder.beneath(folder, is_dependency)

    def _rule_files_above(self, path: str) -> list[str]:
        """The places of the user's and git's rule files, and of those in the folders from `path` up to the root."""
        paths = user_settings(self.rules.env)
        folder = self.location.as_original(path)
        if git := self.project.ignores_now.tree_of(folder).git:
            paths += exclude_files(git)
        while self.rules.is_beneath_root(folder):
            folder = os.path.dirname(folder)
            paths += [self.location.on_disk(os.path.join(folder, name)) for name in names.RULE_FILES]
        return paths


def _is_changed_with(rule_file: str, changed: set[str]) -> bool:
    """A rule file may be a link, or lie in a linked folder, and then it changes with the link's target."""
    spellings = [rule_file, os.path.realpath(rule_file)] if os.access(rule_file, os.F_OK) else [rule_file]
    return any(not changed.isdisjoint([each, *folders_above(each)]) for each in map(normalize, spellings))


def _rules_in(path: str) -> str:
    text = read_text(path)
    return only_deny_rules(text) if path.endswith(".json") else text
