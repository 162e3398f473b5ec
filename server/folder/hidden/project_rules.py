"""What a project's own files hide: its ignored configuration, other tools' ignore files, and deny rules."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from locum.server.folder import names
from locum.server.folder.content.reading import read_text
from locum.server.folder.git.ignores import GitIgnores
from locum.server.folder.git.layout import top_above
from locum.server.folder.hidden.deny_rules import deny_patterns, user_settings
from locum.server.folder.hidden.earlier_rules import EarlierTexts
from locum.server.folder.hidden.location import Location
from locum.server.folder.hidden.root_rules import RootRules
from locum.server.folder.matching.path_text import is_within, normalize, relative_to
from locum.server.folder.matching.patterns import Patterns, ignore_patterns

ANY_CREDENTIAL_WORD = "|".join(map(re.escape, names.CREDENTIAL_WORDS))
CREDENTIAL_WORD = re.compile(ANY_CREDENTIAL_WORD)
WHOLE_CREDENTIAL_WORD = re.compile(f"(?:{ANY_CREDENTIAL_WORD})(?:s|key)?(?![a-z])")
CREDENTIALS = Patterns(names.CREDENTIALS)
CONFIGURATION = Patterns((*names.CREDENTIALS, *names.CONFIGURATION))


@dataclass(frozen=True)
class _FileRule:
    """The patterns of one version of an ignore file or a settings file."""

    patterns: Patterns
    folder: str
    """Where the patterns start."""
    source: str
    """Names the file in a message."""

    def hides(self, path: str, is_folder: bool) -> bool:
        return self.patterns.verdict(relative_to(path, self.folder), is_folder=is_folder) is True


class ProjectRules:
    """The rules that a root's files add. Each file is read once, so make a new one for each call of a tool."""

    def __init__(self, rules: RootRules, location: Location, is_made_by_agent: Callable[[Path], bool]) -> None:
        self._rules = rules
        self._location = location
        self._is_made_by_agent = is_made_by_agent
        self._rules_in: dict[str, list[_FileRule]] = {}
        self._folder_reasons: dict[str, str | None] = {}

    @cached_property
    def ignores_now(self) -> GitIgnores:
        """What git would say of the files as they are on disk."""
        return GitIgnores(self._rules.root, self._rules.env, lambda path: [read_text(self._location.on_disk(path))])

    def why_hidden(self, path: str, *, is_folder: bool) -> str | None:
        """The ignore file or setting that hides `path` or a folder above it, as words that follow "hidden by"."""
        if not self._rules.is_beneath_root(path) or self._rules.lifts(path, is_folder=is_folder):
            return None
        parent = os.path.dirname(path)
        if parent not in self._folder_reasons:
            self._folder_reasons[parent] = self.why_hidden(parent, is_folder=True)
        reasons = (rule.source for rule in self._file_rules(parent) if rule.hides(path, is_folder))
        return self._folder_reasons[parent] or next(reasons, None)

    def is_ignored_configuration(self, path: str) -> bool:
        """Whether git ignores the file at `path`, and it or its folder is named like configuration or a credential."""
        if not self._rules.is_beneath_root(path):
            return False
        if not any(map(_is_like_configuration, relative_to(path, self._rules.root).split("/"))):
            return False
        ignores = self._ignores_ever
        if not self._was_ever_ignored(path) or ignores.tracks(path):
            return False
        if self._rules.verdict(self._rules.patterns, path, False) is False or self._is_agents_own(path):
            return False
        # A working tree of its own, as in `.worktrees/fix`, is not judged by the folders that it lies in.
        top = max(self._rules.root, ignores.tree_of(os.path.dirname(path)).top, key=len)
        *folder_names, file_name = relative_to(path, top).split("/")
        folder = top.rstrip("/")
        for name in folder_names:
            folder = f"{folder}/{name}"
            if self._is_exempt(folder, name):
                return False
        return any(map(_is_like_configuration, [*folder_names, file_name]))

    def masks(self, path: str, *, is_folder: bool) -> bool:
        """Whether the sandbox masks `path`, judged without the folders above it."""
        verdict = self._rules.verdict(self._rules.patterns, path, is_folder)
        if verdict is not None:
            return verdict
        parent, _, name = path.rpartition("/")
        if any(patterns.verdict(path[1:], is_folder=is_folder) for patterns in self._deny_patterns(parent or "/")):
            return True
        if _is_like_credential(name, is_folder=is_folder):
            return not self._is_agents_own(path)
        if not WHOLE_CREDENTIAL_WORD.search(normalize(name)) or self._is_agents_own(path):
            return False
        return self._ignores_ever.matches(path, is_folder=is_folder)

    def is_dependency_folder(self, folder: str) -> bool:
        if os.path.basename(folder) not in names.DEPENDENCY_FOLDERS:
            return False
        # A project may keep its own files in a folder called `build`, and then it tracks some of them.
        tree = self._ignores_ever.tree_of(folder)
        return relative_to(folder, tree.top) not in tree.tracked.folders

    def _was_ever_ignored(self, path: str) -> bool:
        if self._ignores_ever.matches(path, is_folder=False):
            return True
        # After `git init` in a sub-folder, git no longer applies the ignore files above it.
        return _is_like_credential(os.path.basename(path)) and self._ignores_as_one_tree.matches(path, is_folder=False)

    def mask_candidates(self, folder: str, entries: tuple[str, ...]) -> frozenset[str]:
        """Those of a folder's entries that `masks` must be asked about. It is False for all the others."""
        rules = self._rules
        return _mask_candidates(folder, entries, rules.root, rules.patterns, self._deny_patterns(folder))

    def _deny_patterns(self, folder: str) -> tuple[Patterns, ...]:
        return tuple(rule.patterns for rule in self._file_rules(folder) if rule.folder == "/")

    def _is_agents_own(self, path: str) -> bool:
        return self._is_made_by_agent(Path(self._location.on_disk(path)))

    def _is_exempt(self, folder: str, name: str) -> bool:
        if self._rules.lifts(folder, is_folder=True):
            return _is_like_configuration(name) or self._ignores_ever.matches_all_in(folder)
        return self.is_dependency_folder(folder)

    @cached_property
    def _ignores_ever(self) -> GitIgnores:
        return GitIgnores(self._rules.root, self._rules.env, self._versions)

    @cached_property
    def _ignores_as_one_tree(self) -> GitIgnores:
        return GitIgnores(self._rules.root, self._rules.env, self._versions, as_one_tree=True)

    @cached_property
    def _earlier(self) -> EarlierTexts:
        return self._rules.kept.texts() if self._rules.kept else EarlierTexts()

    def _versions(self, path: str) -> list[str]:
        """A rule file as it is now, as a draft has it, and as it was before agents changed it."""
        texts = [read_text(path)]
        if self._location.copy:
            texts.append(read_text(self._location.on_disk(path)))
        texts += self._earlier.of(path)
        return list(dict.fromkeys(texts))

    @cached_property
    def _project_top(self) -> str:
        return top_above(self._rules.root) or self._rules.root

    def _file_rules(self, folder: str) -> list[_FileRule]:
        """The rules that apply to the entries of `folder`."""
        if folder not in self._rules_in:
            is_outermost = folder == self._project_top or not is_within(folder, self._project_top)
            inherited = [] if is_outermost else self._file_rules(os.path.dirname(folder))
            self._rules_in[folder] = inherited + self._own_rules(folder)
        return self._rules_in[folder]

    def _own_rules(self, folder: str) -> list[_FileRule]:
        rules = []
        prefix = folder.rstrip("/") + "/"
        for name in names.IGNORE_FILES:
            for text in filter(None, self._versions(prefix + name)):
                rules.append(_FileRule(ignore_patterns(text), folder, name))
        settings = [prefix + name for name in names.PROJECT_SETTINGS]
        # The user's rules are relative to the project, and a root may hold several projects.
        if folder in (self._rules.root, self._project_top) or os.access(f"{prefix}.git", os.F_OK):
            settings += user_settings(self._rules.env)
        home = self._rules.env.get("HOME", "/")
        for path in settings:
            for text in filter(None, self._versions(path)):
                source = f"a deny rule in {'/'.join(path.split('/')[-2:])}"
                rules.append(_FileRule(deny_patterns(text, folder, home), "/", source))
        return rules


@lru_cache(maxsize=20_000)
def _mask_candidates(
    folder: str, entries: tuple[str, ...], root: str, hidden: Patterns, denied: tuple[Patterns, ...]
) -> frozenset[str]:
    """Every command asks about every folder, and few of them have changed since the last."""
    anchored = [(hidden, root), (CREDENTIALS, folder), *((patterns, "/") for patterns in denied)]
    found = {name for name in entries if WHOLE_CREDENTIAL_WORD.search(normalize(name))}
    for patterns, start in anchored:
        found |= patterns.fitting(relative_to(f"{folder}/", start), entries)
    return frozenset(found)


@lru_cache(maxsize=4096)
def _is_like_configuration(name: str) -> bool:
    name = normalize(name)
    return bool(CONFIGURATION.verdict(name, is_folder=False) or CREDENTIAL_WORD.search(name))


def _is_like_credential(name: str, *, is_folder: bool = False) -> bool:
    """A word alone is not enough for a folder or for source code, such as a new `tokens.py`."""
    name = normalize(name)
    if CREDENTIALS.verdict(name, is_folder=is_folder):
        return True
    if is_folder or name.endswith(names.SOURCE_SUFFIXES):
        return False
    return bool(WHOLE_CREDENTIAL_WORD.search(name))
