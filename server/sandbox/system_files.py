"""What a command may read of the machine: the system's folders and the user's toolchains."""

import os
import re
import stat
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from locum.server.sandbox.environment import passes_through
from locum.server.sandbox.mounts import is_under

# A list, as `/` would bring the machine's unix sockets with it.
LINUX_FOLDERS = """
    /usr /etc /opt /sys /bin /sbin /lib /lib32 /lib64 /libx32 /snap /home/linuxbrew/.linuxbrew
    /nix/store /gnu/store /run/current-system
""".split()  # noqa: SIM905
MACOS_FOLDERS = """
    /usr /bin /sbin /opt /System/Library /System/Cryptexes /System/Volumes/Preboot/Cryptexes /Library/Apple
    /Library/Developer /Library/Frameworks /Library/Java /Applications/Xcode.app /nix/store
    /private/etc /private/var/db/timezone /private/var/db/dyld /private/var/db/xcode_select_link /private/var/select
""".split()  # noqa: SIM905
# Each entry names only programs and packages. The folders above some of them, such as `.cargo`, hold tokens.
HOME_TOOLCHAINS = """
    .local/bin .local/lib .pyenv .virtualenvs .local/share/virtualenvs .cache/pypoetry/virtualenvs
    .local/share/uv/python .local/share/uv/tools .local/share/pipx/venvs .local/pipx/venvs .conda/envs
    .nvm/versions .volta/bin .volta/tools .bun/bin .deno/bin .local/share/fnm .local/share/pnpm .cache/node/corepack
    .cache/ms-playwright .cargo/bin .cargo/registry .cargo/git/checkouts .cargo/git/db .rustup go/bin go/pkg/mod
    .sdkman/candidates .m2/repository .rbenv .rvm/rubies .rvm/gems .gem/ruby .local/share/gem/ruby .nuget/packages
    .asdf .tool-versions .local/share/mise/installs .ghcup .opam .nix-profile .config/git/ignore .gitignore_global
""".split()  # noqa: SIM905
INSTALLATION_PARTS = ["bin", "lib", "lib64", "libexec", "include", "versions", "pyvenv.cfg", "conda-meta"]
PARTS_BY_VARIABLE = {
    "CARGO_HOME": ["bin", "registry", "git/checkouts", "git/db"],
    "RUSTUP_HOME": ["."],
    "GOPATH": ["bin", "pkg/mod"],
    "GOMODCACHE": ["."],
    "GOROOT": ["."],
    "JAVA_HOME": ["."],
    "PYENV_ROOT": ["."],
    "CONDA_PREFIX": [*INSTALLATION_PARTS, "share", "ssl"],
    "VIRTUAL_ENV": INSTALLATION_PARTS,
    "SSL_CERT_FILE": ["."],
    "REQUESTS_CA_BUNDLE": ["."],
    "NODE_EXTRA_CA_CERTS": ["."],
}
MAX_VENV_CONFIG_BYTES = 10_000


def system_folders() -> list[Path]:
    names = MACOS_FOLDERS if sys.platform == "darwin" else LINUX_FOLDERS
    return [Path(name) for name in names if os.path.exists(name)]


def private_system_files(folder: Path = Path("/etc")) -> list[Path]:
    """What this user can read in `folder` and others cannot, such as /etc/shadow for root."""
    found = []
    with suppress(OSError):
        for entry in list(os.scandir(folder)):
            if entry.is_symlink():
                continue
            if entry.name == "environment" or not entry.stat().st_mode & stat.S_IROTH:
                if os.access(entry, os.R_OK):
                    found.append(Path(os.path.realpath(entry)))
            elif entry.is_dir():
                found += private_system_files(Path(entry))
    return found


def toolchains(env: Mapping[str, str], home: Path, projects: Sequence[Path], writable: Sequence[Path]) -> list[Path]:
    """The toolchains that exist outside the system's folders, none beneath another.

    `projects` may hold virtual environments. A path that leads through one of `writable` is left out.
    """
    wanted = [home / name for name in HOME_TOOLCHAINS]
    for variable, parts in PARTS_BY_VARIABLE.items():
        if variable in env:
            wanted += [Path(env[variable], part) for part in parts]

    covered = system_folders()
    venvs = [project / name for project in projects for name in (".venv", "venv")]
    for entry in map(Path, os.get_exec_path(env)):
        if is_under(entry, covered) and not is_under(entry, [home]):
            continue
        wanted.append(entry)
        if entry.name in ("bin", "shims") and entry.parent != home:
            wanted += [entry.parent / part for part in INSTALLATION_PARTS]
            venvs.append(entry.parent)
    for venv in venvs:
        wanted += _base_python(venv)

    existing = {Path(os.path.normpath(path)) for path in wanted if os.path.exists(path) and path.is_absolute()}
    found: list[Path] = []
    for path in sorted(existing):
        if is_under(path, found) or passes_through(path, writable):
            continue
        real = Path(os.path.realpath(path))
        if not any(is_under(private, [real]) for private in (home, Path("/tmp"))):
            found += dict.fromkeys([path, real])
    return [path for path in found if is_under(path, [home]) or not is_under(path, covered)]


def _base_python(venv: Path) -> Iterator[Path]:
    """The installation that a virtual environment was made from.

    A command can write pyvenv.cfg, so the path in it counts only if it really holds a Python.
    """
    config = venv / "pyvenv.cfg"
    if not os.path.isfile(config):
        return
    with suppress(OSError, ValueError), config.open(errors="replace") as file:
        match = re.search(r"^home *= *(/.*?)\s*$", file.read(MAX_VENV_CONFIG_BYTES), re.MULTILINE)
        if match:
            prefix = Path(os.path.normpath(match[1])).parent
            if any(prefix.glob("lib/python3*/os.py")):
                yield from (prefix / part for part in ("bin", "lib", "include"))
