"""Runs git without writing to the repository or running anything that the repository configures."""

import logging
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from locum.bridge.errors import LocumError
from locum.bridge.system import process
from locum.server.folder.paths import quoted
from locum.server.folder.programs import minimal_env
from locum.server.folder.reading import MAX_FILE_BYTES

log = logging.getLogger(__name__)

MAX_GIT_OUTPUT_BYTES = 100_000_000
COMMAND_NOT_FOUND = 127
USE_OTHER_TOOLS = "Use read_file and search_files instead."
SAFE_CONFIG = {
    "core.fsmonitor": "",
    "core.hooksPath": os.devnull,
    "core.quotePath": "false",
    "core.bigFileThreshold": str(MAX_FILE_BYTES),
}
SAFE_ENV = {
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_LITERAL_PATHSPECS": "1",
    # A partial clone would fetch what it lacks, through a program of its choice. Before 2.44, git still tries.
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_ALLOW_PROTOCOL": "",
}


@dataclass(frozen=True)
class Git:
    """Runs git commands in one working tree. Get one from `Git.open`, which switches the filters off."""

    top: Path
    env: Mapping[str, str]
    config: Mapping[str, str]
    """Settings that override the repository's and the user's."""

    @classmethod
    async def open(cls, top: Path, env: Mapping[str, str]) -> Self:
        """`top` is the top folder of the working tree, and `env` is the user's environment."""
        git = cls(top, minimal_env(env), SAFE_CONFIG)
        keys = await git.names("config", "--list", "--name-only", "-z")
        no_filters = {key: "" for key in keys if key.startswith("filter.")}
        return replace(git, config=SAFE_CONFIG | no_filters)

    async def run(self, *arguments: str) -> bytes:
        """What a command prints. Raises LocumError if the command fails."""
        output, exit_info = await self._collect(arguments)
        if exit_info.status != 0:
            raise LocumError("bad_input", cause="git failed.", advice=USE_OTHER_TOOLS, output=exit_info.stderr)
        return output

    async def names(self, *arguments: str) -> list[str]:
        """The names that a command prints, each ended by a NUL. The arguments must include `-z`."""
        output = await self.run(*arguments)
        return os.fsdecode(output).split("\0")[:-1]

    async def resolve_base(self, base: str) -> str:
        """The id of the commit `base`, or of the empty tree for a HEAD with no commit yet.

        Only a commit will do: a blob or a sub-tree would show its content under names that pass the path check.
        """
        if commit := await self._find_commit(base):
            return commit
        if base == "HEAD":
            empty_tree = await self.run("hash-object", "-t", "tree", os.devnull)
            return empty_tree.decode().strip()
        raise LocumError("bad_input", f"`base` {quoted(base)} is not a commit.", "Give one, such as HEAD~1 or main.")

    async def _find_commit(self, revision: str) -> str | None:
        if revision.startswith(("-", "^")):
            return None
        output, exit_info = await self._collect(["rev-parse", "--verify", "--quiet", f"{revision}^{{commit}}"])
        if exit_info.status == 0 and re.fullmatch(rb"[0-9a-f]+\n", output):
            return output.decode().strip()
        return None

    async def _collect(self, arguments: Sequence[str]) -> tuple[bytes, process.ExitInfo]:
        argv = ["git", "--no-pager", "--work-tree=.", *arguments]
        output, exit_info = await process.collect(argv, self._full_env(), self.top, MAX_GIT_OUTPUT_BYTES)
        log.debug("git %s in %r ended with status %s", arguments[0], str(self.top), exit_info.status)
        if exit_info.status is None:
            raise LocumError("limit", f"The diff is over {MAX_GIT_OUTPUT_BYTES:,} bytes.", "Choose a nearer `base`.")
        if exit_info.status == COMMAND_NOT_FOUND:
            raise LocumError("not_installed", "git is not installed.", USE_OTHER_TOOLS)
        return output, exit_info

    def _full_env(self) -> dict[str, str]:
        env = {**self.env, **SAFE_ENV, "GIT_CEILING_DIRECTORIES": str(self.top.parent)}
        # Unlike `git -c`, these variables can set a key that has "=" in it.
        env["GIT_CONFIG_COUNT"] = str(len(self.config))
        for index, (key, value) in enumerate(self.config.items()):
            env[f"GIT_CONFIG_KEY_{index}"] = key
            env[f"GIT_CONFIG_VALUE_{index}"] = value
        return env
