"""Decides what one command may reach."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from locum.bridge.errors import LocumError
from locum.bridge.system import files
from locum.bridge.system.files import home_of
from locum.server.folder.matching.path_text import prefix_in
from locum.server.folder.paths import Folder
from locum.server.sandbox import environment, git_config, masks, repositories, system_files
from locum.server.sandbox.borrowed_objects import BorrowedObjects
from locum.server.sandbox.masks import Findings, MaskTree
from locum.server.sandbox.mounts import Mount, SandboxPlan, is_under
from locum.server.sandbox.repositories import TrackedFiles
from locum.server.sandbox.scratch import Scratch
from locum.server.settings import SandboxSettings

# For a user who shares the home itself, which the sandbox must then neither cover nor add files to.
SPARE_HOME = Path("/run/home")
# Where HOME is not the user's, these toolchains must be told where they are.
TOOLCHAIN_HOMES = {"RUSTUP_HOME": ".rustup", "CARGO_HOME": ".cargo", "PYENV_ROOT": ".pyenv", "GOPATH": "go"}


@dataclass(frozen=True)
class Policy:
    """What is the same for all of a server's commands."""

    settings: SandboxSettings
    env: Mapping[str, str]
    hidden: Sequence[str]
    state_dir: Path
    cache_dir: Path
    config_file: Path
    private_system_files: Sequence[Path]
    can_relocate: bool
    """Whether the sandbox can show a file at another path than its own."""


class Planner:
    """Plans one command in one folder. Its methods block."""

    def __init__(self, policy: Policy, folder: Folder, scratch: Scratch) -> None:
        self._policy = policy
        self._folder = folder
        self._scratch = scratch
        self._named_home = home_of(policy.env)
        self._home = _real(self._named_home)
        self._private = [_real(path) for path in (policy.state_dir, policy.cache_dir, policy.config_file)]
        self._project = (folder.whole_draft or folder).origin
        """The folder as the user has it, or in a draft all that the draft is a copy of."""
        self._writable = [self._project, *map(_real, policy.settings.write)]
        self._own = self._tree_of(folder, inner=None)
        self._found: list[tuple[MaskTree, Findings]] = []
        self._borrowed = BorrowedObjects(policy.state_dir / "sandbox/borrowed")

    def plan(self) -> SandboxPlan:
        env = {**self._policy.env, "PATH": environment.trusted_path(self._policy.env, self._writable)}
        tracked = TrackedFiles(self._policy.state_dir / "sandbox/masked", env)
        self._found = [(tree, masks.find(tree, tracked)) for tree in self._trees()]
        plan = self._assemble()
        writable = [mount.source for mount in plan.mounts if mount.kind == "write"]
        self._borrowed.note_writable(path for path in writable if not is_under(path, self._private))
        return plan

    @property
    def masked(self) -> list[str]:
        """The names that `plan` masked, as a command in the folder would spell them."""
        paths = [tree.origin / name for tree, found in self._found for name in found.masked]
        return [os.path.relpath(path, self._folder.origin) for path in paths]

    def new_repositories(self) -> list[str]:
        """Each `.git` that has appeared in the folder since `plan`. One in a draft never reaches the user."""
        if self._folder.is_draft:
            return []
        _, before = self._found[0]
        unmasked = replace(self._own, rules={}, skipped=self._own.skipped | set(before.masked))
        return sorted(set(masks.walk(unmasked).git) - set(before.git))

    def _trees(self) -> list[MaskTree]:
        """The folder, and then what surrounds it read-only: the rest of its draft, and the rest of its repository."""
        folder = self._folder
        if _real(folder.path) != folder.path or not os.access(folder.path, os.R_OK | os.X_OK):
            advice = "Check that it still exists, can be read, and has not become a link."
            raise LocumError("bad_input", "The folder cannot be entered.", advice)
        trees = [self._own]
        draft = folder.whole_draft
        if draft and draft.path != folder.path:
            trees.append(self._tree_of(draft, inner=folder.origin))
        inner = trees[-1].origin
        top = repositories.working_tree_of(inner)
        # A repository of dotfiles must not bring the whole home with it.
        if top and top != inner and not is_under(self._home, [top]):
            trees.append(self._rest_of_repository(top, inner))
        return trees

    def _tree_of(self, folder: Folder, inner: Path | None) -> MaskTree:
        skipped = self._skipped(folder.origin, inner)
        return MaskTree(path=folder.path, origin=folder.origin, rules={"": folder}, skipped=skipped)

    def _rest_of_repository(self, top: Path, inner: Path) -> MaskTree:
        """Patterns are anchored at the root, which may be any folder between the two, so each one's rules apply."""
        policy = self._policy
        roots = {}
        for path in inner.parents:
            if is_under(path, [top]):
                roots[prefix_in(top, path)] = Folder.root(path, policy.hidden, self._private, env=policy.env)
        return MaskTree(path=top, origin=top, rules=roots, skipped=self._skipped(top, inner))

    def _skipped(self, origin: Path, inner: Path | None) -> frozenset[str]:
        paths = [*self._private, inner] if inner else self._private
        return frozenset(str(path.relative_to(origin)) for path in paths if is_under(path, [origin]))

    def _assemble(self) -> SandboxPlan:
        folder = self._mount_of(self._own)
        home = self._sandbox_home()
        mounts = [self._system_mount(path) for path in system_files.system_folders()]
        mounts += [_mask(path, path) for path in self._policy.private_system_files if os.path.exists(path)]
        mounts += self._scratch_mounts(home)
        mounts += self._granted()
        if not self._policy.can_relocate and self._folder.is_draft:
            # A stale path to the original must fail, and not run the user's code in place of the draft's.
            mounts.append(Mount.at("masked_folder", self._project))
        for tree, found in reversed(self._found):
            mount = self._mount_of(tree)
            mounts.append(mount)
            mounts += self._git_mounts(tree, found)
            mounts += [_mask(mount.target / name, mount.source / name) for name in found.masked]
        mounts += self._private_masks(mounts)
        mounts = _outermost_first(mounts)

        links = {}
        if home == self._home and home != self._named_home:
            links[self._named_home] = home
        return SandboxPlan(
            mounts=mounts,
            folder=folder,
            pinned=_pinned(mounts, folder),
            links=links,
            env=self._variables(home),
            network=self._policy.settings.network,
        )

    def _system_mount(self, path: Path) -> Mount:
        """Some of these, such as /bin, are links."""
        real = _real(path)
        return Mount("read", path if self._policy.can_relocate else real, real)

    def _mount_of(self, tree: MaskTree) -> Mount:
        target = tree.origin if self._policy.can_relocate else tree.path
        return Mount("write" if tree is self._own else "read", target, tree.path)

    def _sandbox_home(self) -> Path:
        if not self._policy.can_relocate:
            return self._scratch.home
        shared = [*self._writable, *map(_real, self._policy.settings.read)]
        if self._home == Path("/") or is_under(self._home, shared):
            return SPARE_HOME
        return self._home

    def _scratch_mounts(self, home: Path) -> list[Mount]:
        scratch = self._scratch
        user_config = self._user_git_config()
        if not self._policy.can_relocate:
            writable = [Mount.at("write", path) for path in (scratch.temp, scratch.cache, scratch.home)]
            return [*writable, Mount.at("read", user_config)]
        return [
            Mount("write", Path("/tmp"), scratch.temp),
            Mount.at("temporary", Path("/var/tmp")),
            Mount.at("temporary", home),
            Mount("write", home / ".cache", scratch.cache),
            Mount("read", home / ".gitconfig", user_config),
        ]

    def _user_git_config(self) -> Path:
        config_home = Path(self._policy.env.get("XDG_CONFIG_HOME") or self._home / ".config")
        texts = map(repositories.read_config, [config_home / "git/config", self._home / ".gitconfig"])
        return self._scratch.keep("".join(map(git_config.cleaned, texts)))

    def _variables(self, home: Path) -> dict[str, str]:
        env = environment.confined(self._policy.env, self._policy.settings) | {"HOME": str(home)}
        if home != self._home:
            env = {variable: str(self._home / name) for variable, name in TOOLCHAIN_HOMES.items()} | env
        if self._policy.can_relocate:
            return env | {"TMPDIR": "/tmp"}
        return env | {
            "TMPDIR": str(self._scratch.temp),
            "XDG_CACHE_HOME": str(self._scratch.cache),
            "GIT_CONFIG_GLOBAL": str(self._user_git_config()),
        }

    def _granted(self) -> Iterator[Mount]:
        """The toolchains, and the paths that the user's settings add."""
        policy = self._policy
        projects = [tree.path for tree, _ in self._found]
        origins = [tree.origin for tree, _ in self._found]
        readable = system_files.toolchains(policy.env, self._home, projects, [*origins, *self._writable])
        wanted = [Mount.at("read", path) for path in readable]
        if policy.settings.network:
            wanted.append(Mount.at("read", _real(Path("/etc/resolv.conf"))))
        # Only the folder's own rules apply inside it, where a command could also have put a link.
        named = [Mount.at("read", path) for path in policy.settings.read]
        named += [Mount.at("write", path) for path in policy.settings.write]
        wanted += [each for each in named if not environment.passes_through(each.source, [self._project])]

        for mount in wanted:
            real = _real(mount.source)
            if os.path.exists(real) and not is_under(real, self._private):
                yield Mount.at(mount.kind, real)
                target = self._through_real_home(mount.target)
                if target != real and policy.can_relocate and not is_under(target, system_files.system_folders()):
                    alias = Mount(mount.kind, target, real)
                    yield alias
                    # The project's masks, its read-only .git and a draft's copy are all at its real path alone.
                    if is_under(origins[-1], [real]):
                        yield Mount("masked_folder", alias.target_of(origins[-1]), origins[-1])

    def _through_real_home(self, path: Path) -> Path:
        path = Path(os.path.normpath(path))
        if is_under(path, [self._named_home]):
            return self._home / path.relative_to(self._named_home)
        return path

    def _git_mounts(self, tree: MaskTree, found: Findings) -> Iterator[Mount]:
        """Every git folder of a tree, read-only, with its config cleaned. A draft gets those of the original."""
        for name in sorted(found.git):
            git = tree.origin / name
            if not os.path.lexists(git) or _real(git.parent) != git.parent:
                continue
            paths = {repositories.shared_git_folder(git.parent)}
            if not os.path.islink(git):
                paths.add(git)
                self._stand_in_for(git, tree.path / name)
            pointed_at = repositories.git_folder(git.parent)
            if tree.origin in pointed_at.parents and os.path.exists(pointed_at / "HEAD"):
                paths.add(pointed_at)
            for path in sorted(filter(None, paths)):
                yield Mount.at("read", path)
                yield from self._config_mounts(path)
                yield from (Mount.at("read", lender) for lender in sorted(self._borrowed.lenders(path)))

    def _stand_in_for(self, git: Path, in_copy: Path) -> None:
        """A draft has no `.git`. It needs a place to mount the original's, or else a file that points there."""
        if in_copy.is_symlink():
            in_copy.unlink()  # A command has made it, and a mount would follow it.
        if in_copy.exists():
            return
        if not self._policy.can_relocate:
            in_copy.write_bytes(b"gitdir: %s\n" % bytes(repositories.git_folder(git.parent)))
        elif git.is_dir():
            in_copy.mkdir(exist_ok=True)
        else:
            in_copy.touch()

    def _config_mounts(self, git: Path) -> Iterator[Mount]:
        for path in repositories.config_files(git):
            config = repositories.read_config(path)
            if self._policy.can_relocate:
                yield Mount("read", path, self._scratch.keep(git_config.cleaned(config)))
            elif git_config.holds_credential(config):
                yield Mount.at("masked_file", path)

    def _private_masks(self, mounts: Sequence[Mount]) -> list[Mount]:
        """Masks for Locum's own files, wherever a mount would show them or let a command make them."""
        found = []
        for mount in mounts:
            if not mount.shows_source or is_under(mount.source, self._private):
                continue
            for path in self._private:
                if not is_under(path, [mount.source]):
                    continue
                if mount.kind == "write" and not os.path.exists(path):
                    self._make_private_path(path)
                if os.path.exists(path):
                    found.append(_mask(mount.target_of(path), path))
        return found

    def _make_private_path(self, path: Path) -> None:
        if path == _real(self._policy.config_file):
            files.write_private(path, "")
        else:
            files.make_private(path)


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _mask(target: Path, source: Path) -> Mount:
    return Mount("masked_folder" if os.path.isdir(source) else "masked_file", target, source)


def _outermost_first(mounts: Sequence[Mount]) -> list[Mount]:
    """The last mount for each target, without those that a masked folder already covers."""
    by_target = {mount.target: mount for mount in mounts}
    masked = {str(mount.target) for mount in by_target.values() if mount.kind == "masked_folder"}
    kept = []
    for target, mount in by_target.items():
        if mount.shows_source or masked.isdisjoint(map(str, target.parents)):
            kept.append(mount)
    return sorted(kept, key=lambda mount: len(mount.target.parts))


def _pinned(mounts: Sequence[Mount], folder: Mount) -> dict[Mount, list[Path]]:
    """A path in `[sandbox] write` needs pins too, since it may hold the folder or Locum's own files."""
    pinned = {folder: _folders_above(mounts, folder.target)}
    outside = [mount for mount in mounts if not is_under(mount.target, [folder.target])]
    for mount in outside:
        if mount.kind == "write" and mount.source == mount.target:
            pinned[mount] = _folders_above([*outside, folder], mount.target)
    return {mount: folders for mount, folders in pinned.items() if folders}


def _folders_above(mounts: Sequence[Mount], folder: Path) -> list[Path]:
    """The folders between `folder` and each mount inside it, innermost first."""
    inside = [mount.target for mount in mounts if is_under(mount.target, [folder])]
    above = {parent for target in inside for parent in target.parents if len(parent.parts) > len(folder.parts)}
    return sorted(above, reverse=True)
