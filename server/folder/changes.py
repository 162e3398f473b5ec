"""The diff of a working tree, made without writing to the repository or running anything that it configures."""

import codecs
import io
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, islice, tee
from pathlib import Path

from anyio import from_thread, to_thread

from locum.bridge.errors import LocumError
from locum.bridge.system import process
from locum.server.folder import programs
from locum.server.folder.files import MAX_FILE_BYTES, load
from locum.server.folder.pages import first_page
from locum.server.folder.paths import Folder, quoted

MAX_DIFF_BYTES = 100_000_000
ROW_CHARACTERS = 4_000
HEADING = "diff --git "
SETTINGS = {
    "core.fsmonitor": "",
    "core.hooksPath": os.devnull,
    "core.quotePath": "false",
    "core.bigFileThreshold": str(MAX_FILE_BYTES),
}
ENVIRONMENT = {
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_LITERAL_PATHSPECS": "1",
    # A partial clone would fetch what it lacks, through a program of its choice. Before git 2.44 it still tries.
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_ALLOW_PROTOCOL": "",
}
# `git diff` would refresh the index, and a look into a submodule would run git under that one's configuration.
DIFF = ("diff-index", "--patch", "--find-renames", "--no-ext-diff", "--no-textconv", "--ignore-submodules=dirty")


@dataclass
class _Git:
    top: Path
    env: Mapping[str, str]
    settings: dict[str, str]

    async def run(self, *arguments: str, may_find_nothing: bool = False) -> bytes:
        env = {**self.env, **ENVIRONMENT, "GIT_CEILING_DIRECTORIES": str(self.top.parent)}
        # Unlike -c, these take a key that has "=" in it.
        env["GIT_CONFIG_COUNT"] = str(len(self.settings))
        for index, (key, value) in enumerate(self.settings.items()):
            env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        argv = ["git", "--no-pager", "--work-tree=.", *arguments]
        output, ending = await process.collect(argv, env, self.top, MAX_DIFF_BYTES)
        if ending.status is None:
            raise LocumError("limit", f"The diff is over {MAX_DIFF_BYTES:,} bytes. Choose a nearer `base`.")
        if ending.status == 127:
            raise LocumError("not_installed", "git is not installed. Use read_file and search_files instead.")
        if ending.status and not may_find_nothing:
            raise LocumError("bad_input", f"git failed: {ending.stderr}\nUse read_file and search_files instead.")
        return output if ending.status == 0 else b""

    async def switch_off_filters(self) -> None:
        keys = _names(await self.run("config", "--list", "--name-only", "-z"))
        self.settings |= {key: "" for key in keys if key.startswith("filter.")}

    async def tree_of(self, base: str) -> str:
        """Only a commit will do: a blob or a sub-tree would show its content under names that the check passes."""
        found = b""
        if not base.startswith(("-", "^")):
            found = await self.run("rev-parse", "--verify", "--quiet", f"{base}^{{commit}}", may_find_nothing=True)
        if not found and base == "HEAD":
            found = await self.run("hash-object", "-t", "tree", os.devnull)  # Nothing is committed yet.
        if not re.fullmatch(rb"[0-9a-f]+\n", found):
            raise LocumError("bad_input", f"`base` {quoted(base)} is not a commit. Give one, such as HEAD~1 or main.")
        return found.decode().strip()


async def show(folder: Folder, env: Mapping[str, str], base: str, first: int) -> str:
    top = folder.repository
    if top is None:
        raise LocumError("bad_input", "The folder is not in a git repository. Use read_file and search_files instead.")
    git = _Git(top, programs.bare(env), dict(SETTINGS))
    await git.switch_off_filters()
    tree = await git.tree_of(base)
    prefix = "".join(f"{name}/" for name in folder.path.relative_to(top).parts)
    patch = await git.run(*DIFF, f"--relative={prefix}", tree, "--", prefix or ".")
    untracked = await git.run("ls-files", "--others", "--exclude-standard", "-z", "--", prefix or ".")
    lines = chain(_tracked(folder, patch), _untracked(folder, untracked, prefix))
    return await to_thread.run_sync(_page, lines, base, first)


def _names(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def _lines(data: bytes) -> Iterator[str]:
    return (line.decode(errors="replace").removesuffix("\n") for line in io.BytesIO(data))


def _tracked(folder: Folder, patch: bytes) -> Iterator[str]:
    # Every line of a file's content has a prefix, so none can pass for a heading.
    starts = [heading.start() for heading in re.finditer(b"^" + HEADING.encode(), patch, re.MULTILINE)]
    for start, end in zip(starts, [*starts[1:], None], strict=False):
        from_thread.check_cancelled()
        section = patch[start:end]
        names = _files_in(section)
        visible = [name for name in names if folder.shows(name)]
        if visible == names:
            yield from _lines(section)
        elif visible:
            yield f"{quoted(visible[0])} is left out, as it was renamed from or to a hidden file."


def _files_in(section: bytes) -> list[str]:
    """The file that one section of a patch is about, or both names of one that was renamed."""
    if renamed := re.findall(rb"^rename (?:from|to) (.*)", section.partition(b"\n@@")[0], re.MULTILINE):
        return [_unquote(name) for name in renamed]
    both = section[len(HEADING) : section.index(b"\n")]
    return [_unquote(both[: len(both) // 2]).removeprefix("a/")]


def _unquote(name: bytes) -> str:
    if name.startswith(b'"'):
        name = codecs.decode(name[1:-1], "unicode_escape").encode("latin-1")
    return os.fsdecode(name)


def _untracked(folder: Folder, listing: bytes, prefix: str) -> Iterator[str]:
    for listed in _names(listing):
        from_thread.check_cancelled()
        name = listed.removeprefix(prefix)
        if folder.shows(name):
            yield from _new_file(folder.path / name, name)


def _new_file(path: Path, name: str) -> Iterator[str]:
    before, after = (repr(side + name) if re.search("[\0-\x1f]", name) else side + name for side in ("a/", "b/"))
    yield f"{HEADING}{before} {after}"
    if name.endswith("/"):
        yield "A new repository of its own, whose files are not shown."
        return
    try:
        data = os.readlink(bytes(path)) if path.is_symlink() else load(path, name)
        mode = "120000" if path.is_symlink() else "100755" if path.stat().st_mode & 0o100 else "100644"
    except (LocumError, OSError) as error:
        yield f"A new file that is not shown. {error}"
        return
    yield f"new file mode {mode}"
    if b"\0" in data:
        yield f"Binary files /dev/null and {after} differ"
    elif data:
        count = data.count(b"\n") + (not data.endswith(b"\n"))
        yield from ("--- /dev/null", f"+++ {after}", f"@@ -0,0 +1,{count} @@")
        yield from (f"+{line}" for line in _lines(data))
        if not data.endswith(b"\n"):
            yield "\\ No newline at end of file"


def _rows(lines: Iterator[str]) -> Iterator[str]:
    """Long lines are folded, so that every part of them is on some page."""
    for line in lines:
        from_thread.check_cancelled()
        yield line[:ROW_CHARACTERS]
        for start in range(ROW_CHARACTERS, len(line), ROW_CHARACTERS):
            yield "\\ " + line[start : start + ROW_CHARACTERS]


def _page(lines: Iterator[str], base: str, first: int) -> str:
    rows, again = tee(islice(_rows(lines), first - 1, None))
    page, more = first_page(rows)
    del rows  # Or tee would hold every row that is read from here on.
    if not page and first > 1:
        raise LocumError("bad_input", f"The diff ends before line {first}. Ask for an earlier `line`.")
    if not page:
        return f"No changes against {quoted(base)}. Hidden files are left out."
    if more:
        following = first + len(page)
        headings = (number for number, row in enumerate(again, first) if row.startswith(HEADING))
        next_file = next((number for number in headings if number >= following), following)
        skip = f" The next file starts at line {next_file}." if next_file > following else ""
        page.append(f"(For more, call show_changes with the same base and line={following}.{skip})")
    return "\n".join(page)
