"""Locum's own copies of agents, at the versions that their styles were verified with."""

import os
from collections.abc import Mapping
from pathlib import Path

import anyio

from locum.bridge.errors import LocumError
from locum.bridge.progress import Progress
from locum.bridge.style.schema import Style
from locum.bridge.system import files, process, programs
from locum.bridge.system.cache import Cache, digest

INSTALL_SECONDS = 1200


def pinned_copy(style: Style, cache: Cache) -> Path:
    """Where the verified version's program is, once installed."""
    assert style.install
    home = cache.directory / "agents" / f"{style.name}-{digest(style.install.packages)}"
    return home / "node_modules" / ".bin" / style.acp.command


def _choice(style: Style, cache: Cache) -> Path:
    return cache.directory / "agents" / f"{style.agent_name}.chosen"


def chosen_copy(style: Style, cache: Cache) -> Path | None:
    """The copy that `locum install` put in place of the user's own."""
    choice = _choice(style, cache)
    return choice.parent / os.readlink(choice) if choice.exists() else None


def choose(style: Style, cache: Cache) -> None:
    choice = _choice(style, cache)
    choice.unlink(missing_ok=True)
    files.link(choice, str(pinned_copy(style, cache).relative_to(choice.parent)))


def remove(style: Style, cache: Cache) -> bool:
    """Delete every copy of a style's agent, and say whether there was one."""
    copies = list((cache.directory / "agents").glob(f"{style.name}-{'?' * len(digest())}"))
    for copy in copies:
        files.remove(copy)
    if not chosen_copy(style, cache):
        _choice(style, cache).unlink(missing_ok=True)
    return bool(copies)


async def install(style: Style, env: Mapping[str, str], cache: Cache, progress: Progress) -> Path:
    """Fetch the verified version, unless it is here. A copy appears whole or not at all."""
    from filelock import FileLock, Timeout

    if not style.install:
        raise LocumError("not_installed", f"Locum cannot install {style.name}. Install it as its maker describes.")
    program = pinned_copy(style, cache)
    if program.exists():
        return program
    home = program.parents[2]
    home.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(f"{home}.lock", blocking=False)
    while not lock.is_locked:
        try:
            lock.acquire()
        except Timeout:
            progress.report(f"waiting for another install of {style.name}")
            await anyio.sleep(0.2)
    draft = Path(f"{home}.draft")
    try:
        if not program.exists():
            progress.report(f"installing {' '.join(style.install.packages)}")
            await _npm_install(style, draft, env, cache)
            files.remove(home)
            draft.rename(home)
    finally:
        files.remove(draft)
        lock.release()
    return program


async def _npm_install(style: Style, draft: Path, env: Mapping[str, str], cache: Cache) -> None:
    assert style.install
    node = await programs.find_node(style.install.node, env, cache)
    npm = node and programs.find_program("npm", env := programs.prepend_path(node.parent, env))
    if not npm:
        advice = f"Install Node {style.install.node} or later, with npm, then try again."
        raise LocumError("not_installed", f"Installing {style.name} needs Node, and none was found. {advice}")
    files.remove(draft)
    files.write_private(draft / "package.json", "{}")
    flags = ["--prefix", str(draft), "--no-global", "--include=optional", "--no-audit", "--no-fund", "--loglevel=error"]
    try:
        argv = [str(npm), "install", *flags, *style.install.packages]
        output = await process.run(argv, env=env, cwd=draft, seconds=INSTALL_SECONDS)
    except TimeoutError as error:
        raise LocumError("timeout", f"npm did not install {style.name} in time. Check your network.") from error
    if output.status or not (draft / "node_modules" / ".bin" / style.acp.command).exists():
        said = output.stderr.strip()[-1000:]
        raise LocumError("not_installed", f"npm could not install {style.name}:\n{said}\nFix that, then try again.")
