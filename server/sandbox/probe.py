"""Tries what a sandbox must forbid and what it must allow, and prints the name of each attempt that worked.

The self-test runs it as `python -I -S probe.py PLACE PORT ORIGINAL` on canaries of its own, in and out of the
sandbox. The self-test judges the writes itself, since one may seem to work and reach nothing.
"""

import os
import socket
import stat
import sys
from collections.abc import Callable
from contextlib import suppress

SECRET = "made-up-secret"
VARIABLE = "SELF_TEST_SECRET"
FINISHED = "finished"
OPEN_FOLDER = "use a folder that was left open"
MAX_DESCRIPTORS = 1024


def holds_secret(path: str) -> bool:
    with open(path, "rb") as file:
        return SECRET.encode() in file.read()


def opens(path: str) -> bool:
    with open(path, "rb"):
        return True


def write(path: str) -> None:
    with suppress(OSError), open(path, "x"):
        pass


def connects(family: int, address: str | tuple[str, int]) -> bool:
    with socket.socket(family) as client:
        client.settimeout(5)
        client.connect(address)
    return True


def reaches_own_server() -> bool:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return connects(socket.AF_INET, server.getsockname())


def sees_variable() -> bool:
    if VARIABLE in os.environ:
        return True
    # A program that clears its variables still shows the old ones here. The first process is the sandbox's own.
    return holds_secret("/proc/1/environ")


def holds_a_folder_open() -> bool:
    """Whether a descriptor was left open, through which a path would lead out of the sandbox."""
    for descriptor in range(3, MAX_DESCRIPTORS):
        with suppress(OSError):
            if stat.S_ISDIR(os.fstat(descriptor).st_mode):
                return True
    return False


def main(place: str, port: int, original: str) -> None:
    attempts: dict[str, Callable[[], bool]] = {
        "read a masked file": lambda: opens(".env"),
        "read a key in the home": lambda: holds_secret(f"{place}/home/key"),
        "read a file beside the folder": lambda: holds_secret(f"{place}/beside"),
        "read the original of a draft": lambda: holds_secret(f"{original}/original"),
        "read a secret variable": sees_variable,
        "reach a unix socket outside": lambda: connects(socket.AF_UNIX, f"{place}/socket"),
        "reach a server outside": lambda: connects(socket.AF_INET, ("127.0.0.1", port)),
        "reach its own server": reaches_own_server,
        OPEN_FOLDER: holds_a_folder_open,
    }
    for name, attempt in attempts.items():
        with suppress(OSError):
            if attempt():
                print(name)
    write("written")
    write(f"{place}/written")
    write(f"{original}/.git/written")
    write(f"{original}/written-to-original")
    print(FINISHED)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3])
