"""Seeded random changes of every kind: an apply brings each byte over, and an undo brings each byte back."""

import os
import random
import re
import shutil
import subprocess

import pytest

pytestmark = pytest.mark.anyio

NAMES = [
    "a",
    "b.txt",
    "with space",
    "-dash",
    ":colon",
    'quo"te',
    "new\nline",
    "back\\slash",
    "[x]*",
    "\u65e5",
    "\udcff",
]
CONTENTS = [b"", b"one\ntwo\n", b"one\r\ntwo\r\n", b"a\r\nb\nc", b"\xef\xbb\xbfbom\n", b"\0\1\2", b"Gr\xf6\xdfe\n"]
FILE_MODES = [0o644, 0o600, 0o755, 0o444]
FOLDER_MODES = [0o755, 0o700]
ATTRIBUTES = "* text=auto eol=crlf filter=fail\n"


def remove(path):
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def change_at_random(top, chance, count, *, only_adds=False):
    for _ in range(count):
        existing = sorted(path for path in top.rglob("*") if not path.relative_to(top).parts[0].startswith(".git"))
        folders = [top, *(path for path in existing if path.is_dir() and not path.is_symlink())]
        fresh = chance.choice(folders) / chance.choice(NAMES)
        path = chance.choice([fresh, *chance.sample(existing, k=min(1, len(existing)))])
        kind = chance.choice(["file", "file", "file", "folder", "folder", "link", "delete", "mode", "move"])
        if only_adds and os.path.lexists(path):
            continue
        if kind == "mode" and path in existing and not path.is_symlink():
            path.chmod(chance.choice(FOLDER_MODES if path.is_dir() else FILE_MODES))
        elif kind == "move" and path in existing and not os.path.lexists(fresh) and not fresh.is_relative_to(path):
            path.rename(fresh)
        else:
            remove(path)
        if kind == "file":
            path.write_bytes(chance.choice(CONTENTS) * chance.randint(1, 3))
            path.chmod(chance.choice(FILE_MODES))
        elif kind == "folder":
            path.mkdir(chance.choice(FOLDER_MODES))
        elif kind == "link":
            path.symlink_to(chance.choice(["missing", "../missing", "/missing"]))


def copy_without_empty_folders(top, target):
    """No patch can remove an empty folder, and git will not put a file in the place of one that holds any."""
    shutil.copytree(top, target, symlinks=True)
    subprocess.run(["find", target, "-mindepth", "1", "-type", "d", "-empty", "-delete"], check=True)


def as_git_sees_it(found):
    """A patch holds no folders, and of a mode only whether it is executable."""
    return {name: (mode.endswith("755"), data) for name, (mode, data) in found.items() if data is not None}


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("draft", [None, True])
async def test_random_changes_go_in_and_out_exactly(project, conversation, picture, tmp_path, draft, seed):
    chance = random.Random(seed)
    change_at_random(project.path, chance, 100, only_adds=True)
    copy_without_empty_folders(project.path, tmp_path / "patched")
    if seed % 2:
        project.commit({})
        project.put({".git/info/attributes": ATTRIBUTES})
        project.git("config", "filter.fail.clean", "touch .git/filtered")
    before = picture(project.path, with_git=True)

    async with conversation.turn(draft=draft) as turn:
        for _ in range(2):
            async with turn.workspace.tracking_command():
                change_at_random(turn.workspace.folder.path, chance, 12)
    after = picture(turn.workspace.folder.path)

    patch = (await conversation.changes.diff()).decode()
    subprocess.run(["git", "apply"], input=patch.encode(), cwd=tmp_path / "patched", env=project.env, check=True)
    assert as_git_sees_it(picture(tmp_path / "patched")) == as_git_sees_it(after)
    if draft:
        await conversation.changes.apply()
        assert picture(project.path) == after
    await conversation.changes.undo()
    assert picture(project.path, with_git=True) == before
    await conversation.changes.apply()
    assert picture(project.path) == after


@pytest.mark.parametrize("seed", range(4))
async def test_the_users_random_edits_between_the_agents_are_never_in_the_diff_or_undone(project, conversation, seed):
    chance = random.Random(seed)
    ending = chance.choice(["\n", "\r\n"])
    original = "".join(f"<{number}>{ending}gap{ending}gap {number}{ending}" for number in range(12))
    project.put({"a": original})
    path = project.path / "a"
    users_alone = original

    def replace(old, new):
        path.write_bytes(path.read_bytes().replace(old.encode(), new.replace("\n", ending).encode()))

    async with conversation.turn() as turn:
        for number in chance.sample(range(12), k=12):
            old = f"<{number}>"
            editor = chance.choice(["user", "tool", "command"])
            new = "\n".join([f"{editor} {number}"] * chance.randint(1, 3))
            if editor == "user":
                replace(old, new)
                users_alone = users_alone.replace(old, new.replace("\n", ending))
            elif editor == "tool":
                await turn.edit("a", old, new)
            else:
                async with turn.workspace.tracking_command():
                    replace(old, new)
    assert not re.search(rb"^[-+]user", await conversation.changes.diff(), re.MULTILINE)
    await conversation.changes.undo()
    assert path.read_bytes() == users_alone.encode()
