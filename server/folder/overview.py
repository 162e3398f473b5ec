"""What an agent is told of its folder before its first prompt. A fact that is slow to find is left out."""

import logging
import os
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path

from anyio import to_thread

from locum.bridge.agents.config import ProjectInstructions
from locum.bridge.errors import LocumError
from locum.bridge.system.cache import stamp
from locum.bridge.wording import counted, valid_text
from locum.server.folder import names
from locum.server.folder.content.reading import load_text
from locum.server.folder.git import branches
from locum.server.folder.git.layout import GitDirs
from locum.server.folder.git.runner import Git
from locum.server.folder.paths import Folder

log = logging.getLogger(__name__)

# An index of this size has about 2,500 files. Git looks at each one to count the changes.
MAX_SMALL_INDEX_BYTES = 250_000
# In a small repository git answers within a few milliseconds, so only a busy machine waits this long.
SECONDS_IF_SMALL = 0.25
SECONDS_IF_LARGE = 0.01
MAX_ATTACHED_BYTES = 64_000
# A fact that misses its deadline is still worked out, and is then cached for the next conversation.
FINDERS = ThreadPoolExecutor(max_workers=4, thread_name_prefix="locum-overview")


async def overview(
    folder: Folder, env: Mapping[str, str], instructions: ProjectInstructions, *, seconds: float | None = None
) -> list[str]:
    """Paragraphs for the first prompt. `seconds` replaces the usual wait for git."""

    def gather() -> list[str]:
        return [*_git_state(folder, env, seconds), *_instructions(folder, instructions)]

    return [valid_text(paragraph) for paragraph in await to_thread.run_sync(gather)]


def _git_state(folder: Folder, env: Mapping[str, str], seconds: float | None) -> list[str]:
    started = time.monotonic()
    top = folder.repository
    if top is None:
        return []
    dirs = GitDirs.of(top)
    _, index_bytes, _ = stamp(f"{dirs.own}/index") or (0, 0, 0)
    is_small = index_bytes <= MAX_SMALL_INDEX_BYTES
    if seconds is None:
        seconds = SECONDS_IF_SMALL if is_small else SECONDS_IF_LARGE
    finders: list[Callable[[Git], str]] = [_lead]
    if is_small and not folder.is_draft:
        finders.append(lambda git: _changed_files(git, folder))
    futures = [FINDERS.submit(_find, finder, top, env) for finder in finders]
    wait(futures, timeout=started + seconds - time.monotonic())
    facts = [branches.describe_head(dirs), *map(_result_so_far, futures)]
    return [f"Git: {'; '.join(filter(None, facts))}."]


def _find(finder: Callable[[Git], str], top: Path, env: Mapping[str, str]) -> str:
    try:
        return finder(Git.open(top, env))
    except (LocumError, OSError) as error:
        log.debug("a fact is left out of the first prompt: %s", error)
        return ""


def _result_so_far(future: Future[str]) -> str:
    future.cancel()  # This drops work that has not begun, so that none piles up.
    return future.result() if future.done() and not future.cancelled() else ""


def _lead(git: Git) -> str:
    lead = branches.lead(git)
    return str(lead) if lead and lead.commits else ""


def _changed_files(git: Git, folder: Folder) -> str:
    options = ("--porcelain", "--untracked-files=all", "--ignore-submodules=dirty", "--renames")
    status = git.run("status", *options, "--", os.path.relpath(folder.path, git.top))
    count = status.count(b"\n")
    if count:
        return f"{counted(count, 'file')} with uncommitted changes"
    # Edits inside a submodule are not counted, so there a clean status proves nothing.
    return "" if (git.top / ".gitmodules").exists() else "no uncommitted changes"


def _instructions(folder: Folder, instructions: ProjectInstructions) -> list[str]:
    if instructions == "off":
        return []
    for name in names.INSTRUCTION_FILES:
        if not (folder.path / name).is_file():
            continue
        try:
            path = folder.resolve(name)
            if instructions == "attach" and path.stat().st_size <= MAX_ATTACHED_BYTES:
                text = "\n".join(load_text(path, name).lines())
                return [f"The project's instructions, from {name}:\n<file>\n{text}\n</file>"]
        except (LocumError, OSError):
            continue  # The file is hidden, leads outside, or is not text.
        return [f"Read {name} first: it holds the project's instructions."]
    return []
