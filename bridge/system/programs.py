"""Finding programs and their versions, also under the thin PATH that desktop apps give."""

import glob
import logging
import math
import os
import re
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path

from locum.bridge.system import files, process, wrappers
from locum.bridge.system.cache import Cache, digest, stamp
from locum.bridge.system.jsondata import dig

log = logging.getLogger(__name__)

VERSION = re.compile(r"\d+\.\d+\.\d+(?:[-+][\w.]*\w)?")
PROBE_SECONDS = 20
MAX_PROBE_CHARACTERS = 4000
STARTED = time.time()
USUAL_FOLDERS = [
    "~/.local/bin",
    "~/.npm-global/bin",
    "~/.nvm/versions/node/*/bin",
    "~/.local/share/fnm/node-versions/*/installation/bin",
    "~/.local/share/mise/shims",
    "~/.asdf/shims",
    "~/.volta/bin",
    "~/.bun/bin",
    "~/.cargo/bin",
    "~/.linuxbrew/bin",
    "/opt/homebrew/bin",
    "/home/linuxbrew/.linuxbrew/bin",
    "/usr/local/bin",
]


def _numbers(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", text)]


def _folders(env: Mapping[str, str], extra: Sequence[str] = ()) -> Iterator[str]:
    """PATH, then the usual install folders, newest version first. Most searches end before they reach those.

    Relative entries are left out: they would find a project's programs.
    """
    yield from filter(os.path.isabs, env.get("PATH", os.defpath).split(os.pathsep))
    home = glob.escape(str(files.home_of(env)))
    for pattern in (*extra, *USUAL_FOLDERS):
        yield from sorted(glob.glob(pattern.replace("~", home, 1)), key=_numbers, reverse=True)


def search_path(env: Mapping[str, str]) -> str:
    return os.pathsep.join(dict.fromkeys(_folders(env)))


def find_program(name: str, env: Mapping[str, str], extra: Sequence[str] = ()) -> Path | None:
    for folder in _folders(env, extra):
        if found := shutil.which(name, path=folder):
            return Path(found).absolute()
    return None


async def version_of(argv: Sequence[str], env: Mapping[str, str], cache: Cache, *, afresh: bool = False) -> str:
    """The version that a command prints, or ""."""
    found = VERSION.search(await _output_of(argv, env, cache, afresh=afresh))
    return found[0] if found else ""


def package_version(program: Path) -> str:
    """The version of the npm package that a program belongs to, or ""."""
    for folder in program.resolve().parents:
        if "node_modules" in folder.parent.parts and (manifest := files.read(folder / "package.json")):
            return str(dig(manifest, "version") or "")
    return ""


async def _output_of(argv: Sequence[str], env: Mapping[str, str], cache: Cache, *, afresh: bool = False) -> str:
    """What a command prints about itself. It is asked once for each build, and a wrapper once by each server."""

    async def probe() -> str | None:
        """A failure may not last, so it gives None, which is not remembered."""
        try:
            output = await process.run(argv, env=env, cwd=Path("/"), seconds=PROBE_SECONDS)
        except TimeoutError:
            log.debug("%s did not answer %s in %d s", argv[0], argv[-1], PROBE_SECONDS)
            return None
        log.debug("%s answered %s with status %s", argv[0], argv[-1], output.status)
        return output.stdout[:MAX_PROBE_CHARACTERS] if output.status == 0 else None

    program = Path(argv[0])
    watched: list[str | Path] = [*argv]
    max_age = math.inf
    if wrappers.is_wrapper(program):
        watched += filter(os.path.isfile, wrappers.named_paths(program, files.home_of(env)))
        max_age = time.time() - STARTED
    key = digest("output", argv, [stamp(path) for path in watched])
    return await cache.remember(key, probe, max_age=0 if afresh else max_age) or ""


async def _behind_shim(node: Path, env: Mapping[str, str], cache: Cache) -> Path:
    """The Node that a version manager's shim runs. A shim fails where an agent has a private home."""
    if not wrappers.is_wrapper(node):
        return node
    real = (await _output_of([str(node), "-p", "process.execPath"], env, cache)).strip()
    return Path(real) if os.path.isabs(real) and os.path.isfile(real) else node


async def shimmed_node(env: Mapping[str, str], cache: Cache) -> Path | None:
    """If the first `node` on PATH is a shim, the Node behind it."""
    found = shutil.which("node", path=env.get("PATH", os.defpath))
    if not found or not os.path.isabs(found):
        return None
    node = await _behind_shim(Path(found), env, cache)
    return None if node == Path(found) else node


async def find_node(wanted: int, env: Mapping[str, str], cache: Cache, beside: Path | None = None) -> Path | None:
    """The first Node of at least that major version, or else the newest there is. `beside` is searched first."""
    folders = chain([str(beside)] if beside else [], _folders(env))
    older: dict[Path, list[int]] = {}
    for folder in folders:
        found = shutil.which("node", path=folder)
        if not found:
            continue
        node = await _behind_shim(Path(found), env, cache)
        version = _numbers(await version_of([str(node), "--version"], env, cache))
        if not version:
            continue
        if version[0] >= wanted:
            return node
        older[node] = version
    log.debug("Found no Node %d or later, only %s", wanted, older)
    return max(older, key=lambda path: older[path], default=None)


def is_at_least(version: str, lowest: str) -> bool:
    return _numbers(version) >= _numbers(lowest)


def prepend_path(folder: Path, env: Mapping[str, str]) -> dict[str, str]:
    return {**env, "PATH": os.pathsep.join([str(folder), env.get("PATH", os.defpath)])}
