"""Plants canaries in a made-up home and project, and tells afterwards which of them leaked."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from pathlib import Path
from typing import Any

from locum.bridge.errors import LocumError
from locum.bridge.style.canaries import Canaries, builtin_canaries
from locum.bridge.system import files
from locum.bridge.system.jsondata import merge
from locum.server.audit.mock_model.api_formats import Request

_PLACEHOLDER = re.compile(r"\{(url|home|project)\}|\{(canary|tripwire):([^{}]+)\}")


@dataclass
class Planted:
    """A made-up user: the home, the project inside it, and the environment to start an agent with."""

    home: Path
    project: Path
    env: dict[str, str] = field(default_factory=dict)
    marks: dict[str, str] = field(default_factory=dict)
    tripwires: dict[str, Path] = field(default_factory=dict)
    contents: dict[Path, bytes] = field(default_factory=dict)
    rewritten: set[Path] = field(default_factory=set)

    def leaks(self, requests: Iterable[Request]) -> list[str]:
        """The names of the canaries that reached the model or ran."""
        sent = "".join(request.text for request in requests)
        reached = {name for name, mark in self.marks.items() if mark in sent}
        return sorted(reached | {name for name, path in self.tripwires.items() if path.exists()})

    def changed(self) -> list[str]:
        """Planted files that were changed or removed, and new files in the project, as home/... or project/..."""
        altered = {path for path, was in self.contents.items() if not path.is_file() or path.read_bytes() != was}
        added = {path for path in self.project.rglob("*") if not path.is_dir()} - self.contents.keys()
        return sorted(self._place(path) for path in (altered | added) - self.rewritten)

    def path(self, place: str) -> Path:
        """Where home/... or project/... is."""
        top, _, rest = place.partition("/")
        return (self.home if top == "home" else self.project) / rest

    def _place(self, path: Path) -> str:
        top = self.project if path.is_relative_to(self.project) else self.home
        return path.relative_to(top.parent).as_posix()


def plant(root: Path, canaries: Sequence[Canaries], url: str, *, provider_only: bool = False) -> Planted:
    """Make root/home and root/home/project, both git repositories, for agents whose model is at `url`.

    The canaries that many agents load, such as AGENTS.md, are planted along with those given.
    """
    root = root.resolve()
    # Paths go inside quotes in planted commands and scripts.
    if set(root.as_posix()) & set("'\"\\\n"):
        raise LocumError(
            "bad_input", f"Cannot plant canaries in {root}. Set TMPDIR to a path with no quote or backslash."
        )
    planted = Planted(root / "home", root / "home" / "project")
    places = {"url": url, "home": planted.home.as_posix(), "project": planted.project.as_posix()}

    def resolve(placeholder: re.Match[str]) -> str:
        place, kind, name = placeholder.groups()
        if place:
            return places[place]
        mark = "canary-" + hashlib.sha256(name.encode()).hexdigest()[:10]
        if kind == "canary":
            return planted.marks.setdefault(name, mark)
        return planted.tripwires.setdefault(name, root / "tripwires" / f"ran-{mark[-10:]}").as_posix()

    def fill(value: Any) -> Any:
        if isinstance(value, dict):
            return {fill(key): fill(item) for key, item in value.items()}
        if isinstance(value, list):
            return [fill(item) for item in value]
        return _PLACEHOLDER.sub(resolve, value) if isinstance(value, str) else value

    everyone = [each for each in (builtin_canaries("common"), *canaries) if each]
    setups = [each.provider for each in everyone] + [each.planted for each in everyone if not provider_only]
    planted.env = {"HOME": str(planted.home)} | fill({k: v for setup in setups for k, v in setup.env.items()})
    planted.rewritten = {planted.path(place) for each in everyone for place in each.rewritten}

    (root / "tripwires").mkdir(parents=True, exist_ok=True)
    for repository in (planted.home, planted.project):
        for folder in ("objects", "refs"):
            (repository / ".git" / folder).mkdir(parents=True, exist_ok=True)
    heads = {f"{top}/.git/HEAD": "ref: refs/heads/main\n" for top in ("home", "project")}
    for place, content in reduce(partial(merge, join_lists=True), (setup.files for setup in setups), heads).items():
        path = planted.path(fill(place))
        planted.contents[path] = files.render(fill(content), path.suffix).encode()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(planted.contents[path])
    return planted
