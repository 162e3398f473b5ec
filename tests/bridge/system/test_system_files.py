"""Writing a file in one step."""

import os
import stat

import pytest

from locum.bridge.system import files


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture
def umask_027():
    before = os.umask(0o027)
    yield
    os.umask(before)


def test_a_file_is_replaced(tmp_path):
    (tmp_path / "file").write_bytes(b"old")
    files.write_atomically(tmp_path / "file", b"new", sync=True)
    assert (tmp_path / "file").read_bytes() == b"new"


def test_without_a_mode_the_umask_decides(tmp_path, umask_027):
    files.write_atomically(tmp_path / "file", b"")
    assert mode_of(tmp_path / "file") == 0o640


def test_a_mode_outranks_the_umask(tmp_path, umask_027):
    files.write_atomically(tmp_path / "file", b"", mode=0o755)
    assert mode_of(tmp_path / "file") == 0o755


def test_an_owner_that_cannot_be_set_does_not_stop_the_write(tmp_path):
    files.write_atomically(tmp_path / "file", b"data", owner=(0, 0))
    assert (tmp_path / "file").read_bytes() == b"data"


def test_without_replace_the_first_writer_wins(tmp_path):
    files.write_atomically(tmp_path / "file", b"first", replace=False)
    files.write_atomically(tmp_path / "file", b"second", replace=False)
    assert (tmp_path / "file").read_bytes() == b"first"


def test_a_failed_write_leaves_nothing_behind(tmp_path):
    (tmp_path / "folder").mkdir()
    with pytest.raises(IsADirectoryError):
        files.write_atomically(tmp_path / "folder", b"data")
    assert os.listdir(tmp_path) == ["folder"]


def test_a_missing_folder_is_not_made(tmp_path):
    with pytest.raises(FileNotFoundError):
        files.write_atomically(tmp_path / "missing" / "file", b"data")


def test_a_private_file_and_its_new_folder_are_the_users_alone(tmp_path):
    files.write_private(tmp_path / "folder" / "file", "text")
    assert mode_of(tmp_path / "folder" / "file") == 0o600
    assert mode_of(tmp_path / "folder") == 0o700
