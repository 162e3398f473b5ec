"""Locum's own copies of agents, at the versions that their styles were verified with."""

import json
import logging
import os
import tempfile
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path

from locum.bridge.errors import LocumError
from locum.bridge.progress import Progress
from locum.bridge.style.schema import Style
from locum.bridge.system import files, process, programs
from locum.bridge.system.cache import DIGEST_LENGTH, Cache, digest

log = logging.getLogger(__name__)

INSTALL_SECONDS = 1200
NPM_FLAGS = ["--no-global", "--include=optional", "--no-audit", "--no-fund", "--loglevel=error"]


def _install_dir(style: Style, cache: Cache) -> Path:
    assert style.install
    return cache.directory / "agents" / f"{style.name}-{digest(style.install.packages)}"


def _program_in(directory: Path, style: Style) -> Path:
    return directory / "node_modules" / ".bin" / style.acp.command


def pinned_copy(style: Style, cache: Cache) -> Path:
    """Where the verified version's program is, once installed."""
    return _program_in(_install_dir(style, cache), style)


def _chosen_link(style: Style, cache: Cache) -> Path:
    return cache.directory / "agents" / f"{style.agent_name}.chosen"


def chosen_copy(style: Style, cache: Cache) -> Path | None:
    """The copy that `locum install` put in place of the user's own."""
    link = _chosen_link(style, cache)
    if not link.exists():
        return None
    return link.parent / os.readlink(link)


def chosen_style(styles: list[Style], cache: Cache) -> Style | None:
    """The style for which `locum install` chose a copy. Its verified version may have risen since."""
    chosen = chosen_copy(styles[0], cache)
    if not chosen:
        return None
    name, _, _ = chosen.parents[2].name.rpartition("-")
    return next((style for style in styles if style.name == name and style.install), None)


def installed_copy(style: Style, cache: Cache) -> Path | None:
    """The verified version's program, if it is in the cache."""
    if style.install and pinned_copy(style, cache).exists():
        return pinned_copy(style, cache)
    return None


async def runs(program: Path, style: Style, *, env: Mapping[str, str], cache: Cache) -> bool:
    """Whether a copy prints its version. If npm skipped a package's install script, there is only a stub."""
    assert style.install
    if node := await programs.find_node(style.install.node, env, cache):
        env = programs.prepend_path(node.parent, env)
    with tempfile.TemporaryDirectory(prefix="locum-install-", ignore_cleanup_errors=True) as home:
        bare_env = {"HOME": home, "PATH": env.get("PATH", os.defpath)}
        for arguments in style.version_args:
            if not await programs.version_of([str(program), *arguments], bare_env, cache):
                return False
    return True


def choose(style: Style, cache: Cache) -> None:
    """Use the pinned copy from now on, even if the user has a copy of their own."""
    link = _chosen_link(style, cache)
    link.unlink(missing_ok=True)
    files.link(link, str(pinned_copy(style, cache).relative_to(link.parent)))


def remove(style: Style, cache: Cache) -> bool:
    """Delete every copy of a style's agent, and say whether there was one."""
    any_digest = "?" * DIGEST_LENGTH
    copies = list((cache.directory / "agents").glob(f"{style.name}-{any_digest}"))
    for copy in copies:
        log.debug("Removing %s", copy)
        files.remove(copy)
    if not chosen_copy(style, cache):
        _chosen_link(style, cache).unlink(missing_ok=True)
    return bool(copies)


async def install(style: Style, env: Mapping[str, str], cache: Cache, progress: Progress) -> Path:
    """Fetch the verified version, unless it is here. A copy appears only once it is whole and has run."""
    if not style.install:
        raise LocumError("not_installed", f"Locum cannot install {style.name}.", "Install it as its maker describes.")
    program = pinned_copy(style, cache)
    if program.exists() and await runs(program, style, env=env, cache=cache):
        return program
    directory = _install_dir(style, cache)
    directory.parent.mkdir(parents=True, exist_ok=True)
    async with _install_lock(style, cache, progress):
        if program.exists() and await runs(program, style, env=env, cache=cache):
            return program  # Another process installed it while this one waited.
        packages = " ".join(style.install.packages)
        progress.report(f"installing {packages}")
        log.debug("Installing %s into %s", packages, directory)
        unfinished = Path(f"{directory}.draft")
        try:
            await _npm_install(style, directory=unfinished, env=env, cache=cache)
            files.remove(directory)
            unfinished.rename(directory)
        finally:
            files.remove(unfinished)
    log.debug("Installed %s", program)
    return program


@asynccontextmanager
async def _install_lock(style: Style, cache: Cache, progress: Progress) -> AsyncIterator[None]:
    from filelock import AsyncFileLock, Timeout  # Slow to import, and only an install needs it.

    # With no executor, the release never suspends, so it also happens in a task that has been cancelled.
    lock = AsyncFileLock(f"{_install_dir(style, cache)}.lock", run_in_executor=False)
    try:
        await lock.acquire(blocking=False)
    except Timeout:
        progress.report(f"waiting for another install of {style.name}")
        await lock.acquire()
    try:
        yield
    finally:
        await lock.release()


async def _npm_install(style: Style, *, directory: Path, env: Mapping[str, str], cache: Cache) -> None:
    assert style.install
    npm = None
    if node := await programs.find_node(style.install.node, env, cache):
        env = programs.prepend_path(node.parent, env)
        npm = programs.find_program("npm", env)
    if not npm:
        raise LocumError(
            "not_installed",
            cause=f"Installing {style.name} needs Node, and none was found.",
            advice=f"Install Node {style.install.node} or later, with npm, then try again.",
        )
    # From version 12 on, npm runs the install scripts only of the packages that are named here.
    allowed_scripts = dict.fromkeys(style.install.packages, True)
    files.remove(directory)
    files.write_private(directory / "package.json", json.dumps({"allowScripts": allowed_scripts}))
    argv = [str(npm), "install", "--prefix", str(directory), *NPM_FLAGS, *style.install.packages]
    try:
        output = await process.run(argv, env=env, cwd=directory, seconds=INSTALL_SECONDS)
    except TimeoutError as error:
        raise LocumError("timeout", f"npm did not install {style.name} in time.", "Check your network.") from error
    log.debug("%s exited with status %s", npm, output.status)
    if output.status != 0 or not _program_in(directory, style).exists():
        raise LocumError(
            "not_installed",
            cause=f"npm could not install {style.name}.",
            advice="Fix what npm reports, then try again.",
            output=output.stderr,
        )
    if not await runs(_program_in(directory, style), style, env=env, cache=cache):
        raise LocumError(
            "not_installed",
            cause=f"npm fetched {style.name}, but that copy does not run, so it was not kept.",
            advice="If npm's `ignore-scripts` is on, run this again with npm_config_ignore_scripts=false.",
            output=output.stderr,
        )
