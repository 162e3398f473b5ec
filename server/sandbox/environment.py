"""The variables that a command gets."""

import os
import re
from collections.abc import Mapping, Sequence
from fnmatch import translate
from functools import cache
from pathlib import Path

from locum.server.folder.programs import belongs_to_a_project
from locum.server.sandbox.mounts import is_under
from locum.server.settings import SandboxSettings

NON_INTERACTIVE = {
    "EDITOR": "true",
    "VISUAL": "true",
    "GIT_EDITOR": "true",
    "GIT_SEQUENCE_EDITOR": "true",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "MANPAGER": "cat",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",  # An empty value also overrides `core.askPass` and SSH_ASKPASS.
    "SSH_ASKPASS_REQUIRE": "never",
    "SUDO_ASKPASS": "",
    "GCM_INTERACTIVE": "never",
    "PIP_NO_INPUT": "1",
    "DEBIAN_FRONTEND": "noninteractive",
}
PASSED = """
    PATH USER LOGNAME SHELL TERM TZ LANG LANGUAGE LC_* NO_COLOR CI
    CC CXX AR CFLAGS CXXFLAGS CPPFLAGS LDFLAGS CPATH LIBRARY_PATH LD_LIBRARY_PATH PKG_CONFIG_PATH CMAKE_PREFIX_PATH
    SDKROOT DEVELOPER_DIR SSL_CERT_FILE SSL_CERT_DIR REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS
    VIRTUAL_ENV PYTHONPATH PYTHONDONTWRITEBYTECODE PYTHONUTF8 PYENV_ROOT PYENV_VERSION CONDA_PREFIX CONDA_DEFAULT_ENV
    UV_PYTHON UV_PROJECT_ENVIRONMENT NODE_ENV NODE_PATH NVM_DIR VOLTA_HOME PNPM_HOME BUN_INSTALL
    CARGO_HOME RUSTUP_HOME RUSTUP_TOOLCHAIN RUSTFLAGS GOROOT GOPATH GOMODCACHE GOFLAGS
    JAVA_HOME DOTNET_ROOT GEM_HOME GEM_PATH RBENV_ROOT RBENV_VERSION ASDF_DIR ASDF_DATA_DIR
""".split()  # noqa: SIM905
PASSED_WITH_NETWORK = ["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"]
GIT_IN_SANDBOX = {"GIT_OPTIONAL_LOCKS": "0", "GIT_DISCOVERY_ACROSS_FILESYSTEM": "1"}
# These tools would otherwise retry for minutes, or rebuild a project whose files only look newer.
OFFLINE = {
    "UV_NO_SYNC": "1",
    "UV_OFFLINE": "1",
    "CARGO_NET_OFFLINE": "true",
    "GOPROXY": "off",
    "PIP_RETRIES": "0",
    "npm_config_offline": "true",
    "npm_config_update_notifier": "false",
}


def unconfined(env: Mapping[str, str]) -> dict[str, str]:
    return {**env, **NON_INTERACTIVE}


def confined(env: Mapping[str, str], settings: SandboxSettings) -> dict[str, str]:
    """Only variables that are known to hold no secret, and those that the user has named."""
    kept = {"PATH": os.defpath} | _matching(env, PASSED) | GIT_IN_SANDBOX
    if settings.network:
        proxies = _matching(env, PASSED_WITH_NETWORK)
        kept |= {name: value for name, value in proxies.items() if "@" not in value}  # An `@` follows a password.
    else:
        kept |= OFFLINE
    return kept | _matching(env, settings.env) | NON_INTERACTIVE


def trusted_path(env: Mapping[str, str], writable: Sequence[Path]) -> str:
    """PATH for a program that runs outside the sandbox: without the folders where a command could plant one."""
    entries = [entry for entry in os.get_exec_path(env) if not belongs_to_a_project(entry)]
    trusted = [entry for entry in entries if not passes_through(Path(entry), writable)]
    return os.pathsep.join(trusted) or os.defpath


def passes_through(path: Path, folders: Sequence[Path]) -> bool:
    """Whether the way to `path` leads through one of `folders`, where a command could redirect it with a link."""
    return any(is_under(Path(os.path.realpath(step)), folders) for step in _links_and_end(path))


def _links_and_end(path: Path) -> list[Path]:
    return [path, *(step.parent for step in (path, *path.parents) if os.path.islink(step))]


def _matching(env: Mapping[str, str], patterns: Sequence[str]) -> dict[str, str]:
    wanted = _any_of(tuple(patterns))
    return {name: value for name, value in env.items() if wanted.fullmatch(name)}


@cache
def _any_of(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, patterns)))
