"""Whether a folder lies on a network file system, where SQLite's write-ahead log is unsafe."""

import os
import re
import subprocess
import sys
from pathlib import Path

NETWORK_TYPES = re.compile(r"nfs\d?|cifs|smb\w*|afs|9p|ceph|lustre|gpfs|beegfs|virtiofs|vboxsf|fuse\.\w+")


def is_on_network(folder: Path) -> bool:
    real = Path(os.path.realpath(folder))
    if sys.platform == "linux":
        return is_network_mount(real, os.fsdecode(Path("/proc/self/mounts").read_bytes()))
    # With -l, df lists a file system beneath its heading only if it is local.
    listing = subprocess.run(["/bin/df", "-l", real], capture_output=True, check=False).stdout
    return len(listing.splitlines()) < 2


def is_network_mount(folder: Path, mounts: str) -> bool:
    """`mounts` has a line for each mount, as in /proc/self/mounts. A later one covers those before it."""
    for line in reversed(mounts.splitlines()):
        _, mount_point, file_system, *_ = line.split(" ")
        if folder.is_relative_to(_unescape(mount_point)):
            return NETWORK_TYPES.fullmatch(file_system) is not None
    return False


def _unescape(mount_point: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), mount_point)
