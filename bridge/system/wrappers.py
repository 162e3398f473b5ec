"""Programs that only start another: wrapper scripts, and the shims of version managers.

They find the real program through the user's home, so they need help wherever an agent is given another one.
"""

import os
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from locum.bridge.system import files
from locum.bridge.system.cache import stamp

MAX_SCRIPT_BYTES = 16_000
MAX_SCRIPTS = 8
NODE_SHEBANG = re.compile(r"#![^\n]*\bnode\b")
PATH_IN_SCRIPT = re.compile(r"""(?:(?P<home>\$HOME|\$\{HOME\}|~)"?|(?<=[\s"'=]))/(?P<path>[\w.@+-][\w.@+/-]*)""")
SHIM_PROGRAMS = ("mise", "volta-shim")
MANAGER_FILES = (".asdf", ".tool-versions", ".volta", ".nvm", ".nodenv", ".bun", ".local/share/fnm")
MANAGER_VARIABLE = re.compile(r"(MISE|ASDF|VOLTA|NVM|NODENV|FNM)_\w*(DIR|HOME|ROOT|FILE|VERSION)")
MISE_FOLDERS = {
    "MISE_CONFIG_DIR": ("XDG_CONFIG_HOME", ".config"),
    "MISE_DATA_DIR": ("XDG_DATA_HOME", ".local/share"),
    "MISE_STATE_DIR": ("XDG_STATE_HOME", ".local/state"),
}
WHERE_PROGRAMS_LIE = ("*", "bin/*", "*/bin/*", "node_modules/.bin/*")


def is_node_script(program: Path) -> bool:
    return NODE_SHEBANG.match(_script_text(program)) is not None


def is_wrapper(program: Path) -> bool:
    """Whether what a program runs can change while its own file stays the same."""
    return _is_wrapper(program, stamp(program))


@lru_cache
def _is_wrapper(program: Path, build: object) -> bool:
    """`build` tells the file from its earlier contents, for the cache."""
    if program.parent.name == "shims" or Path(os.path.realpath(program)).name in SHIM_PROGRAMS:
        return True
    text = _script_text(program)
    return bool(text) and not NODE_SHEBANG.match(text)


def named_paths(program: Path, home: Path) -> list[Path]:
    """The paths that a wrapper script spells out, and those of the wrappers among them."""
    paths: list[Path] = []
    unread = [program]
    for _ in range(MAX_SCRIPTS):
        if not unread:
            break
        text = _script_text(unread.pop(0))
        if NODE_SHEBANG.match(text):
            continue
        for found in PATH_IN_SCRIPT.finditer(text):
            path = Path(os.path.normpath(Path(home if found["home"] else "/", found["path"])))
            if path not in paths:
                paths.append(path)
                if _is_program(path):
                    unread.append(path)
    return paths


def manager_variables(env: Mapping[str, str]) -> dict[str, str]:
    """The variables that lead version managers to their own files, wherever HOME and the XDG folders point."""
    found = {}
    for name, (base_variable, default) in MISE_FOLDERS.items():
        folder = Path(env.get(base_variable) or files.home_of(env) / default, "mise")
        if os.path.isdir(folder):
            found[name] = str(folder)
    return found | {name: value for name, value in env.items() if MANAGER_VARIABLE.fullmatch(name)}


def link_into_home(substitute: Path, command: Sequence[str], *, home: Path, with_data: bool) -> None:
    """Link into a substitute for the user's home what a wrapper needs from the real one.

    A file that is no program may hold a key. It is linked only `with_data`, and is otherwise there but empty.
    """
    wrappers = [Path(part) for part in command if os.path.isabs(part) and is_wrapper(Path(part))]
    if not wrappers:
        return
    for name in MANAGER_FILES:
        _link(home / name, substitute / name)
    for path in [path for wrapper in wrappers for path in named_paths(wrapper, home)]:
        if home in path.parents:
            _provide(path.relative_to(home), home=home, substitute=substitute, with_data=with_data)


def _provide(name: Path, *, home: Path, substitute: Path, with_data: bool) -> None:
    path = home / name
    if _is_program(path):
        if _may_link_whole(name.parent):
            _link(path.parent, substitute / name.parent)  # A program may look for its other files beside itself.
        _link(path, substitute / name)
    elif os.path.isdir(path):
        if _may_link_whole(name) and _holds_programs(path):
            _link(path, substitute / name)
    elif with_data:
        _link(path, substitute / name)
    elif os.path.isfile(path) and not os.path.lexists(substitute / name):
        files.write_private(substitute / name, "")


def _script_text(program: Path) -> str:
    """The start of a script, or "" for anything else."""
    if not os.path.isfile(program) or not os.access(program, os.R_OK):
        return ""
    with program.open("rb") as file:
        start = file.read(MAX_SCRIPT_BYTES)
    return start.decode(errors="replace") if start.startswith(b"#!") else ""


def _is_program(path: Path) -> bool:
    return os.path.isfile(path) and (os.access(path, os.X_OK) or path.suffix in (".js", ".mjs", ".cjs"))


def _holds_programs(folder: Path) -> bool:
    return any(_is_program(path) for pattern in WHERE_PROGRAMS_LIE for path in folder.glob(pattern))


def _may_link_whole(folder: Path) -> bool:
    """Agents keep the user's set-up in folders such as .name, .config/name and .local/share/name."""
    match folder.parts:
        case () | (".config", _) | (".local", "share" | "state") | (".local", "share" | "state", _):
            return False
        case (name,):
            return not name.startswith(".")
    return True


def _link(target: Path, link: Path) -> None:
    if os.path.exists(target) and not os.path.lexists(link):
        files.make_private(link.parent)
        files.link(link, str(target))
