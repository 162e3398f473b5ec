"""Runs git without writing to the repository or running anything that the repository configures.

These functions block. Git starts no other program here and ends by itself, so it needs no supervisor.
"""

import logging
import os
import selectors
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Self, TypeVar

from locum.bridge.errors import LocumError
from locum.bridge.system.cache import stamp
from locum.server.folder.git.layout import GitDirs
from locum.server.folder.programs import MAX_SECONDS, minimal_env

log = logging.getLogger(__name__)
T = TypeVar("T")

MAX_GIT_OUTPUT_BYTES = 100_000_000
MAX_STDERR_BYTES = 1_000
SECONDS_BETWEEN_CHECKS = 0.05
USE_OTHER_TOOLS = "Use read_file and search_files instead."
BACKGROUND = ThreadPoolExecutor(thread_name_prefix="locum-git")
SAFE_CONFIG = {
    "core.fsmonitor": "",
    "core.hooksPath": os.devnull,
    "core.quotePath": "false",
    "core.bigFileThreshold": "10000000",
    "core.splitIndex": "false",
    "log.showSignature": "false",
    "i18n.logOutputEncoding": "UTF-8",
}
SAFE_ENV = {
    "GIT_OPTIONAL_LOCKS": "0",
    # A partial clone would fetch what it lacks, through a program of its choice. Before 2.44, git still tries.
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_ALLOW_PROTOCOL": "",
}


@dataclass(frozen=True)
class Git:
    """Runs git commands in one working tree. Get one from `Git.open`, which switches the filters off."""

    top: Path
    dirs: GitDirs
    env: Mapping[str, str] = field(hash=False)
    settings: Mapping[str, str] = field(default_factory=dict, hash=False)
    """The repository's and the user's configuration."""
    check_cancelled: Callable[[], None] = field(default=lambda: None, compare=False)
    """Called while git runs. It raises to stop git."""

    @classmethod
    def open(cls, top: Path, env: Mapping[str, str]) -> "Git":
        """`top` is the top folder of the working tree, and `env` is the user's environment."""
        git = Git(top, GitDirs.of(top), minimal_env(env, top))
        config_files = [
            f"{git.dirs.common}/config",
            f"{git.dirs.own}/config.worktree",
            f"{git.env.get('HOME')}/.gitconfig",
            f"{git.user_folder}/config",
            "/etc/gitconfig",
        ]
        stamps = tuple(stamp(path) for path in config_files)
        settings = _cached_settings(git, stamps)
        if any(key.startswith("include") for key in settings):
            settings = git._read_settings()  # An included file can be anywhere, so no stamp covers it.
        return replace(git, settings=settings)

    @property
    def user_folder(self) -> str:
        return os.path.join(self.env.get("XDG_CONFIG_HOME") or f"{self.env.get('HOME')}/.config", "git")

    def working_in(self, copy: Path) -> Self:
        """This repository, with another working tree."""
        return replace(self, top=copy, env={**self.env, "GIT_DIR": self.dirs.own})

    def without_index(self) -> Self:
        """Git loads the whole index even to compare two commits, which in a large repository is most of the work."""
        return replace(self, env={**self.env, "GIT_INDEX_FILE": f"{self.dirs.own}/no-index"})

    def in_background(self, work: "Callable[[Git], T]") -> Future[T]:
        """Starts `work` in another thread, where only the time limit can stop git."""
        return BACKGROUND.submit(work, replace(self, check_cancelled=lambda: None))

    def run(self, *arguments: str) -> bytes:
        """What a command prints. Raises LocumError if the command fails."""
        ended = self._collect(arguments)
        if ended.returncode != 0:
            output = ended.stderr[:MAX_STDERR_BYTES].decode(errors="replace").strip()
            raise LocumError("bad_input", cause="git failed.", advice=USE_OTHER_TOOLS, output=output)
        return ended.stdout

    def names(self, *arguments: str) -> list[str]:
        """The names that a command prints, each ended by a NUL. The arguments must include `-z`."""
        return os.fsdecode(self.run(*arguments)).split("\0")[:-1]

    def ask(self, *arguments: str) -> str | None:
        """The answer of a command that fails to say no."""
        ended = self._collect(arguments)
        return os.fsdecode(ended.stdout).strip() if ended.returncode == 0 else None

    def _read_settings(self) -> dict[str, str]:
        entries = (entry.partition("\n") for entry in self.names("config", "--list", "-z"))
        return {key: value for key, _, value in entries}

    def _collect(self, arguments: Sequence[str]) -> subprocess.CompletedProcess[bytes]:
        argv = ["git", "--no-pager", "--work-tree=.", *arguments]
        try:
            process = subprocess.Popen(
                argv,
                cwd=self.top,
                env=self._full_env(),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
        except FileNotFoundError as error:
            if error.filename != "git":
                raise
            raise LocumError("not_installed", "git is not installed.", USE_OTHER_TOOLS) from error
        with process:
            try:
                stdout, stderr = self._read_to_end(process)
            except BaseException:
                process.kill()
                raise
        log.debug("git %s in %r ended with status %s", arguments[0], str(self.top), process.returncode)
        return subprocess.CompletedProcess(argv, process.returncode, stdout=stdout, stderr=stderr)

    def _read_to_end(self, process: subprocess.Popen[bytes]) -> tuple[bytes, bytes]:
        assert process.stdout and process.stderr
        deadline = time.monotonic() + MAX_SECONDS
        stdout = bytearray()
        stderr = bytearray()
        with selectors.DefaultSelector() as selector:
            selector.register(process.stdout, selectors.EVENT_READ, stdout)
            selector.register(process.stderr, selectors.EVENT_READ, stderr)
            while selector.get_map():
                self.check_cancelled()
                _require_within_limits(len(stdout) + len(stderr), deadline)
                for key, _ in selector.select(SECONDS_BETWEEN_CHECKS):
                    if chunk := os.read(key.fd, 2**16):
                        key.data.extend(chunk)
                    else:
                        selector.unregister(key.fd)
        return bytes(stdout), bytes(stderr)

    def _full_env(self) -> dict[str, str]:
        env = {**self.env, **SAFE_ENV, "GIT_LITERAL_PATHSPECS": "1", "GIT_CEILING_DIRECTORIES": str(self.top.parent)}
        overrides = SAFE_CONFIG | {key: "" for key in self.settings if key.startswith("filter.")}
        # Unlike `git -c`, these variables can set a key that has "=" in it.
        env["GIT_CONFIG_COUNT"] = str(len(overrides))
        for index, (key, value) in enumerate(overrides.items()):
            env[f"GIT_CONFIG_KEY_{index}"] = key
            env[f"GIT_CONFIG_VALUE_{index}"] = value
        return env


def _require_within_limits(size: int, deadline: float) -> None:
    advice = "Name a `path`, or choose a nearer `base`."
    if size > MAX_GIT_OUTPUT_BYTES:
        raise LocumError("limit", f"git printed over {MAX_GIT_OUTPUT_BYTES:,} bytes.", advice)
    if time.monotonic() > deadline:
        raise LocumError("timeout", f"git took over {MAX_SECONDS} s and was stopped.", advice)


@lru_cache(maxsize=64)
def _cached_settings(git: Git, stamps: object) -> dict[str, str]:
    return git._read_settings()
