"""What one command may reach, in terms that both sandbox programs can enforce."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

MountKind = Literal["read", "write", "temporary", "masked_file", "masked_folder"]


@dataclass(frozen=True)
class Mount:
    """The rule for one path and all beneath it. A `temporary` folder starts empty, and ends with the command."""

    kind: MountKind
    target: Path
    """Where the command sees it."""
    source: Path
    """Where it really is."""

    @classmethod
    def at(cls, kind: MountKind, path: Path) -> "Mount":
        return cls(kind, path, path)

    @property
    def shows_source(self) -> bool:
        return self.kind in ("read", "write")

    def target_of(self, path: Path) -> Path:
        """Where the command sees a path that lies beneath `source`."""
        return self.target / path.relative_to(self.source)


@dataclass(frozen=True)
class SandboxPlan:
    """Everything that a sandbox program is told. A path that no mount covers is out of reach."""

    mounts: Sequence[Mount]
    """Outermost first, so that a later one overrides an earlier one."""
    folder: Mount
    pinned: Mapping[Mount, Sequence[Path]]
    """The folders in each writable mount that must not be renamed, as that would carry a file away from its rule."""
    links: Mapping[Path, Path]
    env: Mapping[str, str]
    network: bool


def is_under(path: Path, folders: Sequence[Path]) -> bool:
    """Whether `path` is one of `folders` or lies beneath one. pathlib's own test is too slow for every command."""
    return f"{path}/".startswith(tuple(f"{folder}".rstrip("/") + "/" for folder in folders))
