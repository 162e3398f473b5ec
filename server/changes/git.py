"""Runs git as a plain tool for ignore rules, patches and merges. It blocks, so it runs in a worker thread."""

import subprocess
import tempfile
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from locum.bridge.errors import LocumError
from locum.bridge.system import files
from locum.server.changes.stored.storage import Storage
from locum.server.folder.git.layout import top_above
from locum.server.folder.git.runner import MAX_STDERR_BYTES, SAFE_CONFIG, SAFE_ENV
from locum.server.folder.programs import minimal_env

MAX_SECONDS = 120
# Otherwise glibc gives zlib's memory back to the kernel after each file, which is most of the time of `fast-import`.
KEEP_FREED_MEMORY = {"MALLOC_TRIM_THRESHOLD_": "4000000"}


@dataclass(frozen=True)
class ConversationGit:
    """Git, together with the storage of the conversation that it works for.

    Its commands are short and start no other program, so they need no supervisor. The folder tools have their own
    `Git`, which reads one of the user's working trees.
    """

    storage: Storage
    env: Mapping[str, str]
    """The user's environment."""
    project: Path | None = None
    """Git is not looked for in here, where an agent could have put a program of its own."""

    def working_on(self, folder: Path | str) -> Self:
        return replace(self, project=Path(top_above(str(folder)) or folder))

    def run(
        self,
        arguments: Sequence[str],
        *,
        cwd: Path,
        stdin: bytes = b"",
        accept: Container[int] = (0,),
        users_config: bool = False,
    ) -> subprocess.CompletedProcess[bytes]:
        """Raises LocumError unless git ends with a status in `accept`."""
        env = minimal_env(self.env, self.project) | SAFE_ENV
        if not users_config:
            env = {"PATH": env["PATH"], "GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"} | KEEP_FREED_MEMORY
        config = [f"{key}={value}" for key, value in SAFE_CONFIG.items()]
        argv = ["git", *(word for setting in config for word in ("-c", setting)), *arguments]
        try:
            done = subprocess.run(
                argv, cwd=cwd, env=env, input=stdin, capture_output=True, timeout=MAX_SECONDS, check=False
            )
        except FileNotFoundError as error:
            raise LocumError("not_installed", "This needs git, which is not installed.", "Install git.") from error
        except subprocess.TimeoutExpired as error:
            raise LocumError("timeout", f"git took over {MAX_SECONDS} s.", "Try again.") from error
        if done.returncode not in accept:
            raise LocumError(
                "limit",
                cause="git failed while working on the changes.",
                advice="Check that `state_dir` has room, then try again.",
                output=done.stderr.decode(errors="replace")[-MAX_STDERR_BYTES:],
            )
        return done

    @contextmanager
    def empty_repository(self) -> Iterator[Path]:
        """A git directory of our own, so that nothing is written to the user's."""
        files.make_private(self.storage.path)
        with tempfile.TemporaryDirectory(prefix="git-", dir=self.storage.path) as name:
            path = Path(name)
            for folder in ("objects", "refs", "info"):
                (path / folder).mkdir()
            (path / "HEAD").write_text("ref: refs/heads/main\n")
            yield path
