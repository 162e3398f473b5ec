"""Telling a network file system from a local one."""

from pathlib import Path

import pytest

from locum.server.store.mounts import is_network_mount

MOUNTS = r"""/dev/sda1 / ext4 rw 0 0
files:/export /home nfs4 rw 0 0
tmpfs /home/me/fast tmpfs rw 0 0
//files/share /mnt/my\040share cifs rw 0 0
"""


@pytest.mark.parametrize(
    ("folder", "expected"),
    [("/home/me/.local", True), ("/home/me/fast/state", False), ("/homes", False), ("/mnt/my share/state", True)],
)
def test_the_innermost_mount_decides(folder, expected):
    assert is_network_mount(Path(folder), MOUNTS) is expected
