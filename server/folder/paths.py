"""The one path check: a path must lie inside a folder, and must not be hidden."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from locum.bridge.errors import LocumError
from locum.bridge.wording import quoted
from locum.server.folder.git.layout import top_above
from locum.server.folder.hidden.location import Location
from locum.server.folder.hidden.project_rules import ProjectRules
from locum.server.folder.hidden.root_rules import RootRules
from locum.server.folder.hidden.watch import RuleWatch
from locum.server.folder.matching.path_text import is_within, normalize, parent_of

MAX_PATH_BYTES = 4096
MAX_NAMES_FOLLOWED = 256


@dataclass
class _Cache:
    """What one Folder has worked out already."""

    rules: ProjectRules | None = None
    """Set by `with_cached_rules`."""
    reachable: dict[str, bool] = field(default_factory=dict)
    """Filled only while `rules` is set."""
    mask_rules: ProjectRules | None = None
    """The rules as they were before the latest command."""


@dataclass(frozen=True)
class Folder:
    """A directory, with the rules of the root that it lies in. Its methods block."""

    path: Path
    _rules: RootRules
    _location: Location = field(default_factory=Location)
    _is_made_by_agent: Callable[[Path], bool] = field(default=lambda path: False, compare=False)
    _cache: _Cache = field(default_factory=_Cache, init=False, compare=False)

    @classmethod
    def root(
        cls,
        path: Path,
        hidden: Sequence[str],
        private: Sequence[Path],
        *,
        env: Mapping[str, str] | None = None,
        state_dir: Path | None = None,
    ) -> "Folder":
        """`hidden` adds gitignore patterns to the defaults. No pattern can make a path in `private` reachable.

        `env` leads to git and to the user's deny rules. Rule files that agents change are kept under `state_dir`.
        """
        real = os.path.realpath(path)
        kept = state_dir / "rules" if state_dir else None
        return cls(Path(real), RootRules.for_root(real, hidden, private=private, env=env or {}, kept=kept))

    @property
    def origin(self) -> Path:
        """Where the user has this folder. It differs from `path` only in a draft."""
        return Path(self._origin)

    @property
    def is_draft(self) -> bool:
        return bool(self._location.copy)

    @property
    def is_root(self) -> bool:
        return self._origin == self._rules.root

    @property
    def whole_draft(self) -> "Folder | None":
        """The top folder of the draft that this folder lies in."""
        return replace(self, path=Path(self._location.copy)) if self.is_draft else None

    def copy_at(self, path: Path) -> "Folder":
        """This folder as a draft has it at `path`, under the same rules.

        For git to work in it, the copy of a part of a repository must end in the same folder names as that part.
        """
        copy = os.path.realpath(path)
        return replace(self, path=Path(copy), _location=Location(self._origin, copy))

    def exempting(self, is_made_by_agent: Callable[[Path], bool]) -> "Folder":
        """This folder as a conversation sees it: a file of its own making is not hidden for being ignored."""
        return replace(self, _is_made_by_agent=is_made_by_agent)

    def with_cached_rules(self) -> "Folder":
        """This folder for asking about many names at once. It does not notice later changes to the rules."""
        folder = replace(self)
        folder._cache.rules = self._project_rules()
        return folder

    def resolve(self, text: str) -> Path:
        """The real path that `text` names, which need not exist. Raises LocumError if it is outside or hidden."""
        path = self._find(_absolute(self.origin, text), text)
        if path is None:
            raise LocumError(
                "not_allowed", f"{quoted(text)} is outside the folder.", "Use a path inside it, relative to it."
            )
        return path

    def shows(self, name: str) -> bool:
        """Whether a file that a listing names may be shown. A link is judged by its own name only."""
        path = os.path.join(self._origin, name)
        rules = self._project_rules()
        if not self._is_reachable(os.path.dirname(path)):
            return False
        if self._rules.hides(path, is_folder=False) or self._rules.is_private(path):
            return False
        if rules.why_hidden(path, is_folder=False) or rules.is_ignored_configuration(path):
            return False
        return is_within(os.path.normpath(path), self._origin)

    def is_private(self, name: str) -> bool:
        """Whether a name is Locum's own, and so no part of the project."""
        return self._rules.is_private(os.path.join(self._origin, name))

    def private_names(self) -> list[str]:
        """The names of Locum's own files and folders that lie in this folder, as the user has it."""
        depth = len(self.origin.parts)
        inside = (path for path in self._rules.private if is_within(normalize(path), normalize(self._origin)))
        return [str(Path(*Path(path).parts[depth:])) for path in inside]

    def hidden_beneath(self, path: Path) -> Path | None:
        """Something hidden in the folder at `path`, which a move could carry out from under its rule."""
        folder = self.with_cached_rules()
        rules = folder._project_rules()
        # A draft's copy may lack hidden files, and applying the draft must not move those either.
        for top in dict.fromkeys([str(path), self._location.as_original(str(path))]):
            for parent, folder_names, file_names in os.walk(top):
                for name in (*folder_names, *file_names):
                    entry = self._location.as_original(f"{parent}/{name}")
                    is_folder = name in folder_names and not os.path.islink(f"{parent}/{name}")
                    is_shown = folder._shows_folder(entry, rules) if is_folder else folder.shows(entry)
                    if not is_shown:
                        return Path(self._location.on_disk(entry))
        return None

    def masks(self, name: str, *, is_folder: bool) -> bool:
        """Whether the sandbox masks an untracked file or folder. Ask about the folders above it separately."""
        return self._mask_rules().masks(os.path.join(self._origin, name), is_folder=is_folder)

    def mask_candidates(self, folder: str, entries: tuple[str, ...]) -> frozenset[str]:
        """The few entries of a folder, which is "" for this one, that `masks` could be true for."""
        return self._mask_rules().mask_candidates(os.path.normpath(os.path.join(self._origin, folder)), entries)

    def before_edit(self, *paths: Path) -> None:
        """Called before an agent changes `paths`, so that the change loosens no rule."""
        self._watch().before_edit({str(path) for path in paths})

    def before_command(self) -> None:
        """Called before an agent's command, which may change any file, so that it loosens no rule."""
        self._cache.mask_rules = None
        self._watch().before_command(str(self.path))

    def after_command(self) -> None:
        """Ends what `before_command` began, so that the user's own edits of rule files count again."""
        self._watch().after_command(str(self.path))

    def ignores(self, name: str, *, is_folder: bool = False) -> bool:
        """Whether git's ignore files match a file, tracked or not, or match everything in a folder."""
        path = os.path.normpath(os.path.join(self._origin, name))
        ignores = self._project_rules().ignores_now
        return ignores.matches_all_in(path) if is_folder else ignores.matches(path, is_folder=False)

    def tracks(self, name: str) -> bool:
        return self._project_rules().ignores_now.tracks(os.path.join(self._origin, name))

    def name_of(self, path: Path) -> str:
        """`path`, relative to this folder."""
        return str(path.relative_to(self.path))

    @property
    def repository(self) -> Path | None:
        """The top of the git working tree that this folder, or a draft's original, is part of."""
        top = top_above(self._origin)
        if top is None:
            return None
        if top != self._origin:
            ignores = self._project_rules().ignores_now
            tree = ignores.tree_of(self._origin)
            if tree.top != top or not ignores.owns(tree, self._origin):
                return None
        return Path(top)

    @property
    def is_repository(self) -> bool:
        return self.repository is not None

    @cached_property
    def _origin(self) -> str:
        return self._location.as_original(str(self.path))

    def _project_rules(self) -> ProjectRules:
        return self._cache.rules or ProjectRules(self._rules, self._location, self._is_made_by_agent)

    def _watch(self) -> RuleWatch:
        return RuleWatch(self._rules, self._project_rules(), self._location)

    def _mask_rules(self) -> ProjectRules:
        rules = self._cache.mask_rules or self._project_rules()
        self._cache.mask_rules = rules
        return rules

    def _shows_folder(self, folder: str, rules: ProjectRules) -> bool:
        return self._is_reachable(folder) and not rules.why_hidden(folder, is_folder=True)

    def _is_reachable(self, folder: str) -> bool:
        """Whether a listing may name the entries of `folder`, as far as the root's rules go.

        The project's rules are asked for each file instead, because the user may lift them for one file in a folder.
        """
        if folder == "/":
            return True
        known = self._cache.reachable if self._cache.rules else {}
        if folder not in known:
            known[folder] = self._is_plain_step(folder) and self._is_reachable(os.path.dirname(folder))
        return known[folder]

    def _is_plain_step(self, folder: str) -> bool:
        if os.path.basename(folder) in ("", ".", "..") or folder.count("/") > MAX_NAMES_FOLLOWED:
            return False
        if self._rules.hides(folder, is_folder=True) or self._rules.is_private(folder):
            return False
        # A listing follows no links, so a name that leads through one is not the file that was listed.
        return not os.path.islink(self._location.on_disk(folder))

    def _find(self, absolute: str, text: str) -> Path | None:
        """Where a path leads on disk, or None if that is outside. Raises LocumError if it is hidden."""
        rules = self._project_rules()
        path = self._walk(self._location.as_original(absolute), text, rules)
        if not is_within(path, self._origin):
            return None
        self._require_shown(path, text, rules)
        return Path(self._location.on_disk(path))

    def _walk(self, absolute: str, text: str, rules: ProjectRules) -> str:
        """Follow a path name by name, as the kernel would, and refuse it if any name on the way is hidden.

        Both paths are as the user has them, even in a draft. `text` is the caller's spelling, for messages.
        """
        current = ""
        followed = 0
        remaining = _names_backwards(absolute)
        while remaining:
            followed += 1
            if followed + len(remaining) > MAX_NAMES_FOLLOWED:
                raise LocumError(
                    "bad_input", f"{quoted(text)} has too many links or folders in it.", "Use a direct path."
                )
            name = remaining.pop()
            current = parent_of(current) if name == ".." else f"{current}/{name}"
            on_disk = self._location.on_disk(current)
            if self._rules.hides(current, is_folder=bool(remaining) or os.path.isdir(on_disk)):
                raise _hidden_error(text, "by the `hidden` setting")
            try:
                target = os.readlink(on_disk)
            except OSError:
                continue  # The name is not a link.
            self._require_shown(current, text, rules)
            current = "" if target.startswith("/") else parent_of(current)
            remaining += _names_backwards(self._location.as_original(target))
        if self._rules.is_private(current):
            raise LocumError("not_allowed", f"{quoted(text)} is Locum's own, and always hidden.", "Go on without it.")
        return current or "/"

    def _require_shown(self, path: str, text: str, rules: ProjectRules) -> None:
        on_disk = self._location.on_disk(path)
        is_folder = os.path.isdir(on_disk)
        if source := rules.why_hidden(path, is_folder=is_folder):
            raise _hidden_error(text, f"by {source}")
        # A file that is not there yet holds no secret, and an agent may make it.
        exists = os.path.lexists(on_disk) or os.path.lexists(path)
        if exists and not is_folder and rules.is_ignored_configuration(path):
            raise _hidden_error(text, "because git ignores it and it looks like configuration or a credential")


def locate(roots: Sequence[Folder], text: str, start: Folder | None = None) -> tuple[Folder, Path]:
    """The first root that holds `text`, and its real path. A relative path begins at `start`, or the first root."""
    if not roots:
        raise LocumError(
            "not_allowed", f"There is no root to hold {quoted(text)}.", "The user can set `roots` (--root)."
        )
    start = start or roots[0]
    absolute = _absolute(start.origin, text)
    for root in roots:
        if path := root._find(absolute, text):
            return root, path
    allowed = ", ".join(quoted(str(root.origin)) for root in roots)
    raise LocumError(
        "not_allowed",
        cause=f"{quoted(text)} is outside {allowed}.",
        advice="Use a path in there, or have the user add to `roots` (--root).",
    )


def enter(roots: Sequence[Folder], cwd: str) -> Folder:
    """The folder that a caller's `cwd` names."""
    root, path = locate(roots, cwd)
    folder = replace(root, path=path)
    if not os.path.isdir(path):
        cause = f"{quoted(str(folder.origin))} is not a folder."
        raise LocumError("bad_input", cause, "Name one that exists, inside `roots`.")
    return folder


def _hidden_error(text: str, reason: str) -> LocumError:
    advice = "Go on without it. Only the user can show it, with a `!` pattern in `hidden`."
    return LocumError("not_allowed", f"{quoted(text)} is hidden {reason}.", advice)


def _names_backwards(path: str) -> list[str]:
    return [name for name in reversed(path.split("/")) if name not in ("", ".")]


def _absolute(start: Path, text: str) -> str:
    if not _can_be_path(text):
        raise LocumError("bad_input", f"{quoted(text)} cannot be a path.", "Check its characters and its length.")
    # Escaped bytes that form a character must be judged as that character.
    path = os.fsdecode(os.fsencode(text))
    if path == "~" or path.startswith("~/"):
        path = os.path.expanduser(path)
    return os.path.join(start, path)


def _can_be_path(text: str) -> bool:
    try:
        raw = os.fsencode(text)
    except UnicodeEncodeError:
        return False
    return b"\0" not in raw and len(raw) <= MAX_PATH_BYTES
