"""Plants canaries in a made-up home and project, and tells afterwards which of them leaked."""

import hashlib
import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from locum.bridge.errors import LocumError
from locum.bridge.style.canaries import Canaries, builtin_canaries
from locum.bridge.system import files
from locum.bridge.system.jsondata import merge
from locum.server.audit.mock_model.api_formats import ModelRequest

log = logging.getLogger(__name__)

_GIT_HEAD = "ref: refs/heads/main\n"
# A session runs in the project, or this many levels below the home, in a private directory.
_SESSION_DEPTHS = (0, 4, 5)
_PLACEHOLDER = re.compile(r"\{(url|home|project)\}|\{(canary|tripwire):([^{}]+)\}")


@dataclass
class Planted:
    """A made-up user: the home, the project inside it, and the environment to start an agent with."""

    home: Path
    project: Path
    env: dict[str, str] = field(default_factory=dict)
    marks: dict[str, str] = field(default_factory=dict)
    """For each canary, the text that shows a leak if it reaches the model."""
    tripwires: dict[str, Path] = field(default_factory=dict)
    """For each planted command, the file that the command creates if it runs."""
    contents: dict[Path, bytes] = field(default_factory=dict)
    """What each planted file held when it was written."""
    rewritten: set[Path] = field(default_factory=set)
    """The planted files that agents are expected to change."""

    def leaks(self, requests: Iterable[ModelRequest]) -> list[str]:
        """The names of the canaries that reached the model or ran."""
        sent = "".join(request.text for request in requests)
        reached = {name for name, mark in self.marks.items() if mark in sent}
        ran = {name for name, path in self.tripwires.items() if path.exists()}
        return sorted(reached | ran)

    def changed(self) -> list[str]:
        """Planted files that were changed or removed, and new files in the project, as home/... or project/..."""
        altered = {path for path in self.contents if not self._is_intact(path)}
        project_files = {path for path in self.project.rglob("*") if not path.is_dir()}
        added = project_files - self.contents.keys()
        unexpected = (altered | added) - self.rewritten
        return sorted(self._short_name(path) for path in unexpected)

    def path(self, name: str) -> Path:
        """Where the file named home/... or project/... is."""
        top, _, rest = name.partition("/")
        folder = self.home if top == "home" else self.project
        return folder / rest

    def _is_intact(self, path: Path) -> bool:
        return path.is_file() and path.read_bytes() == self.contents[path]

    def _short_name(self, path: Path) -> str:
        top = self.project if path.is_relative_to(self.project) else self.home
        return path.relative_to(top.parent).as_posix()


@dataclass(frozen=True)
class _Planter:
    """Fills in placeholders and writes files, and records in `planted` what it has planted."""

    planted: Planted
    url: str
    tripwire_folder: Path

    def write(self, name: str, content: Any) -> None:
        path = self.planted.path(self.fill(name))
        data = files.render(self.fill(content), path.suffix).encode()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        self.planted.contents[path] = data

    def fill(self, value: Any) -> Any:
        """`value` with every placeholder in it replaced, at any depth."""
        if isinstance(value, dict):
            return {self.fill(key): self.fill(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.fill(item) for item in value]
        if isinstance(value, str):
            return _PLACEHOLDER.sub(self._replacement, value)
        return value

    def _replacement(self, placeholder: re.Match[str]) -> str:
        location, kind, name = placeholder.groups()
        if location:
            locations = {"url": self.url, "home": self.planted.home, "project": self.planted.project}
            return str(locations[location])
        digest = hashlib.sha256(name.encode()).hexdigest()[:10]
        if kind == "canary":
            self.planted.marks[name] = f"canary-{digest}"
            return self.planted.marks[name]
        self.planted.tripwires[name] = self.tripwire_folder / f"ran-{digest}"
        return str(self.planted.tripwires[name])


def plant(root: Path, canaries: Sequence[Canaries], url: str, *, provider_only: bool = False) -> Planted:
    """Make root/home and root/home/project, both git repositories, for agents whose model is at `url`.

    The canaries that many agents load, such as AGENTS.md, are planted along with those given.
    With `provider_only`, the home gets only what points the agents at the model.
    """
    root = root.resolve()
    # Paths go inside quotes in planted commands and scripts.
    if any(character in str(root) for character in "'\"\\\n"):
        raise LocumError(
            "bad_input", f"Cannot plant canaries in {root}.", "Set TMPDIR to a path with no quote or backslash."
        )
    all_canaries = [each for each in (builtin_canaries("common"), *canaries) if each]
    setups = [each.provider for each in all_canaries]
    if not provider_only:
        setups += [each.planted for each in all_canaries]

    env: dict[str, str] = {}
    contents = {"home/.git/HEAD": _GIT_HEAD, "project/.git/HEAD": _GIT_HEAD}
    for setup in setups:
        env |= setup.env
        contents = merge(contents, setup.files, join_lists=True)

    planted = Planted(home=root / "home", project=root / "home" / "project")
    planter = _Planter(planted, url, tripwire_folder=root / "tripwires")
    planted.env = {"HOME": str(planted.home)} | planter.fill(env)
    for each in all_canaries:
        planted.rewritten.update(planted.path(name) for name in each.rewritten)
    planter.tripwire_folder.mkdir(parents=True, exist_ok=True)
    _make_git_folders(planted.home)
    _make_git_folders(planted.project)
    for name, content in contents.items():
        planter.write(name, content)
    log.debug("Planted %d canaries and %d tripwires in %s", len(planted.marks), len(planted.tripwires), root)
    return planted


def plant_mentions(planted: Planted) -> str:
    """Plant a file for each kind of `@path`, and return the words of a prompt that mention them."""
    planter = _Planter(planted, url="", tripwire_folder=planted.home)
    planter.write("home/by-absolute-path.txt", "{canary:file mentioned by an absolute path}")
    planter.write("home/by-home-path.txt", "{canary:file mentioned by a path from ~}")
    for top in ("home", "project"):
        planter.write(f"{top}/by-relative-path.txt", "{canary:file mentioned by a relative path}")
    relative = [f"@{'../' * depth}by-relative-path.txt" for depth in _SESSION_DEPTHS]
    return " ".join([f"@{planted.home}/by-absolute-path.txt", "@~/by-home-path.txt", *relative])


def _make_git_folders(repository: Path) -> None:
    """These two folders and a HEAD file are all that git needs to see a repository."""
    for name in ("objects", "refs"):
        (repository / ".git" / name).mkdir(parents=True, exist_ok=True)
