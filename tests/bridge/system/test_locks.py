"""Keeping a directory from being deleted while it is in use."""

from locum.bridge.system import locks


def test_a_directory_stays_while_anyone_uses_it(tmp_path):
    first = locks.use_directory(tmp_path / "shared")
    second = locks.use_directory(tmp_path / "shared")
    first.release()
    assert not locks.remove_if_unused(tmp_path / "shared")
    second.release()


def test_a_directory_that_nobody_uses_goes_without_a_trace(tmp_path):
    locks.use_directory(tmp_path / "shared").release()
    locks.remove_if_unused(tmp_path / "shared")
    assert not list(tmp_path.iterdir())


def test_a_lock_on_a_directory_that_was_moved_away_is_not_current(tmp_path):
    lock = locks.use_directory(tmp_path / "shared")
    (tmp_path / "shared").rename(tmp_path / "moved")
    assert not lock.is_current
    lock.release()
