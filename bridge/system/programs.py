"""Finding programs and their versions, also under the thin PATH that desktop apps give."""

import glob
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from locum.bridge.system import process
from locum.bridge.system.cache import Cache, digest, stamp

VERSION = re.compile(r"\d+\.\d+\.\d+(?:[-+][\w.]*\w)?")
PROBE_SECONDS = 20
USUAL_PLACES = [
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
    for place in (*extra, *USUAL_PLACES):
        folders += sorted(glob.glob(place.replace("~", home, 1)), key=_numbers, reverse=True)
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
            return None
        found = VERSION.search(output.stdout)
        return found[0] if found else None if output.status else ""

    return await cache.remember(digest("version", argv, [stamp(part) for part in argv]), probe) or ""


async def find_node(wanted: int, env: Mapping[str, str], cache: Cache, beside: Path | None = None) -> Path | None:
    """The first Node of at least that major version, or else the newest there is."""
    folders = ([str(beside)] if beside else []) + search_path(env).split(os.pathsep)
    older = {}
    for node in filter(None, (shutil.which("node", path=folder) for folder in folders)):
        if version := _numbers(await version_of([node, "--version"], env, cache)):
            if version[0] >= wanted:
                return Path(node)
            older[Path(node)] = version
    return max(older, key=older.__getitem__, default=None)


def needs_node(program: Path) -> bool:
    with program.open("rb") as file:
        return re.match(rb"#![^\n]*\bnode\b", file.read(200)) is not None


def prepend_path(folder: Path, env: Mapping[str, str]) -> dict[str, str]:
    return {**env, "PATH": os.pathsep.join([str(folder), env.get("PATH", os.defpath)])}
