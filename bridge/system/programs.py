"""Finding programs and their versions, also under the thin PATH that desktop apps give."""

import glob
import logging
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from locum.bridge.system import process
from locum.bridge.system.cache import Cache, digest, stamp

log = logging.getLogger(__name__)

VERSION = re.compile(r"\d+\.\d+\.\d+(?:[-+][\w.]*\w)?")
PROBE_SECONDS = 20
USUAL_FOLDERS = [
    "~/.local/bin",
    "~/.npm-global/bin",
    "~/.nvm/versions/node/*/bin",
    "~/.local/share/fnm/node-versions/*/installation/bin",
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


def search_path(env: Mapping[str, str], extra: Sequence[str] = ()) -> str:
    """PATH, then the usual install folders, newest version first.

    Relative entries are left out: they would find a project's programs.
    """
    home = glob.escape(env.get("HOME") or str(Path.home()))
    folders = [folder for folder in env.get("PATH", os.defpath).split(os.pathsep) if os.path.isabs(folder)]
    for pattern in (*extra, *USUAL_FOLDERS):
        folders += sorted(glob.glob(pattern.replace("~", home, 1)), key=_numbers, reverse=True)
    return os.pathsep.join(dict.fromkeys(folders))


def find_program(name: str, env: Mapping[str, str], extra: Sequence[str] = ()) -> Path | None:
    found = shutil.which(name, path=search_path(env, extra))
    return Path(found).absolute() if found else None


async def version_of(argv: Sequence[str], env: Mapping[str, str], cache: Cache) -> str:
    """The version that a command prints, or "". It is asked once for each build of the program."""

    async def probe() -> str | None:
        try:
            output = await process.run(argv, env=env, cwd=Path("/"), seconds=PROBE_SECONDS)
        except TimeoutError:
            log.debug("%s did not print its version in %d s", argv[0], PROBE_SECONDS)
            return None
        if found := VERSION.search(output.stdout):
            log.debug("%s printed the version %s", argv[0], found[0])
            return found[0]
        log.debug("%s printed no version, and exited with status %s", argv[0], output.status)
        if output.status:
            return None  # The failure may not last, and None is not remembered.
        return ""

    key = digest("version", argv, [stamp(part) for part in argv])
    return await cache.remember(key, probe) or ""


async def find_node(wanted: int, env: Mapping[str, str], cache: Cache, beside: Path | None = None) -> Path | None:
    """The first Node of at least that major version, or else the newest there is. `beside` is searched first."""
    folders = search_path(env).split(os.pathsep)
    if beside:
        folders.insert(0, str(beside))
    older: dict[Path, list[int]] = {}
    for folder in folders:
        node = shutil.which("node", path=folder)
        if not node:
            continue
        version = _numbers(await version_of([node, "--version"], env, cache))
        if not version:
            continue
        if version[0] >= wanted:
            return Path(node)
        older[Path(node)] = version
    log.debug("Found no Node %d or later, only %s", wanted, older)
    return max(older, key=lambda path: older[path], default=None)


def needs_node(program: Path) -> bool:
    """Whether the program is a script for Node."""
    with program.open("rb") as file:
        return re.match(rb"#![^\n]*\bnode\b", file.read(200)) is not None


def prepend_path(folder: Path, env: Mapping[str, str]) -> dict[str, str]:
    return {**env, "PATH": os.pathsep.join([str(folder), env.get("PATH", os.defpath)])}
