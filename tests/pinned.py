"""The real agents for tests and benchmarks, at their verified versions, cached outside the checkout.

Run this file to install them.
"""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

import platformdirs

from locum.bridge.agents import install
from locum.bridge.progress import Progress
from locum.bridge.style import loader
from locum.bridge.system import programs
from locum.bridge.system.cache import Cache

CACHE = Cache(Path(os.environ.get("TEST_CACHE") or platformdirs.user_cache_path("locum-tests")))
STYLES = [name for name, style in loader.built_in().items() if style.install]
# One older version of each of these is tested too. benchmarks/versions.py tries more.
OLDER = {
    "copilot": "@github/copilot@1.0.92",
    "codex": "@agentclientprotocol/codex-acp@2.1.1",
    "gemini": "@google/gemini-cli@0.61.0",
}
NODE_MAJOR = max(loader.built_in()[name].install.node for name in STYLES)
CONFORMANCE = "@modelcontextprotocol/conformance@0.1.16"
CONFORMANCE_BIN = CACHE.directory / "conformance/node_modules/.bin/conformance"
FILES_SERVER = "@modelcontextprotocol/server-filesystem@2026.8.31"
FILES_SERVER_BIN = CACHE.directory / "files-server/node_modules/.bin/mcp-server-filesystem"


def node_folder():
    """The folder of a Node that can run every agent, or None."""
    env = {**os.environ, "PATH": f"{CACHE.directory}/node/bin:{os.environ['PATH']}"}
    node = asyncio.run(programs.find_node(NODE_MAJOR, env, CACHE))
    version = subprocess.check_output([node, "--version"], text=True) if node else "v0"
    return node.parent if int(version[1:].split(".")[0]) >= NODE_MAJOR else None


def bins():
    """The folder of each style's program, and of `node`. A missing one is an error, never a reason to skip."""
    programs = {name: install.pinned_copy(loader.built_in()[name], CACHE) for name in STYLES}
    missing = [name for name, program in programs.items() if not program.exists()]
    assert not missing, f"{missing} not installed. Run tests/run, which installs them."
    return {name: program.parent for name, program in programs.items()} | {"node": node_folder()}


def other_build(name, *packages):
    """The style `name`, changed so that it installs other packages. They need not print a version."""
    style = loader.built_in()[name]
    other = style.install.model_copy(update={"packages": list(packages)})
    return style.model_copy(update={"install": other, "version_args": []})


def fetch(style):
    """Install a style's packages, unless they are there, and give the folder of the program."""
    env = {**os.environ, "PATH": f"{node_folder()}:{os.environ['PATH']}"}
    return asyncio.run(install.install(style, env, CACHE, Progress())).parent


def older_bin(name):
    program = install.pinned_copy(other_build(name, OLDER[name]), CACHE)
    assert program.exists(), f"{OLDER[name]} is not installed. Run tests/run, which installs it."
    return program.parent


def lend(name, cache_dir):
    """Put the verified copy of a style into another cache, as if it had been installed there but not chosen."""
    copy = install.pinned_copy(loader.built_in()[name], CACHE).parents[2]
    link = Path(cache_dir, copy.relative_to(CACHE.directory))
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(copy)


def main():
    if not node_folder():
        conda = [
            "micromamba",
            "create",
            "-qy",
            "-p",
            CACHE.directory / "node",
            "--override-channels",
            "-c",
            "conda-forge",
        ]
        try:
            subprocess.run([*conda, f"nodejs>={NODE_MAJOR}"], check=True)
        except FileNotFoundError:
            sys.exit(f"The tests need Node {NODE_MAJOR} or later, or micromamba to fetch it.")
    env = {**os.environ, "PATH": f"{node_folder()}:{os.environ['PATH']}", "LOCUM_CACHE_DIR": str(CACHE.directory)}
    for name in STYLES:
        command = [sys.executable, "-m", "locum.server", "install", name, "--json"]
        print("ready:", json.loads(subprocess.check_output(command, env=env))["style"], flush=True)
    for name, package in OLDER.items():
        fetch(other_build(name, package))
        print("ready:", package, flush=True)
    for package, program in [(CONFORMANCE, CONFORMANCE_BIN), (FILES_SERVER, FILES_SERVER_BIN)]:
        if not program.exists():
            flags = ["--prefix", program.parents[2], "--no-audit", "--no-fund", "--loglevel=error"]
            subprocess.run(["npm", "install", *flags, package], env=env, check=True)


if __name__ == "__main__":
    main()
