"""Running a shell command for a limited time, and keeping the end of what it prints."""

import subprocess
from collections.abc import Mapping
from pathlib import Path

import anyio

from locum.bridge.errors import LocumError
from locum.bridge.system.process import supervised
from locum.server.folder.pages import PAGE_BYTES, PAGE_LINES


async def run(command: str, env: Mapping[str, str], cwd: Path, seconds: float, most_seconds: float) -> str:
    seconds = min(seconds, most_seconds)
    tail, total = b"", 0
    argv = ["/bin/bash", "-c", "--", command]
    async with supervised(argv, env=env, cwd=cwd, stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT) as process:
        assert process.stdout
        with anyio.move_on_after(seconds):
            async for chunk in process.stdout:
                tail, total = (tail + chunk)[-PAGE_BYTES:], total + len(chunk)
            return f"Exit status {await process.wait()}.\n{_ending(tail, total)}".rstrip("\n")
    raise LocumError(
        "timeout",
        f"The command timed out after {seconds:g} s and was stopped. "
        f"Run less at once, or give a `timeout` of up to {most_seconds:g}.\n{_ending(tail, total)}".rstrip("\n"),
    )


def _ending(tail: bytes, total: int) -> str:
    whole = tail.decode(errors="replace")
    # A replacement mark takes more bytes than the one that it stands for.
    kept = "\n".join(whole.encode()[-PAGE_BYTES:].decode(errors="ignore").split("\n")[-PAGE_LINES:])
    if kept == whole and total == len(tail):
        return kept
    return f"(Only the end of {total:,} bytes of output. For the rest, send it to a file and read that.)\n{kept}"
