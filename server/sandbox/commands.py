"""Runs a shell command for a limited time, and keeps the end of what it prints."""

import logging
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import anyio

from locum.bridge.errors import LocumError
from locum.bridge.system.process import supervised
from locum.server.folder.pages import PAGE_BYTES, PAGE_LINES

log = logging.getLogger(__name__)


@dataclass
class _OutputTail:
    """The last page of a command's output."""

    data: bytes = b""
    total_bytes: int = 0

    def add(self, chunk: bytes) -> None:
        self.data = (self.data + chunk)[-PAGE_BYTES:]
        self.total_bytes += len(chunk)

    def text(self) -> str:
        decoded = self.data.decode(errors="replace")
        # A replacement character takes more bytes than the one that it stands for, so the text is cut again.
        fitting = decoded.encode()[-PAGE_BYTES:].decode(errors="ignore")
        kept = "\n".join(fitting.split("\n")[-PAGE_LINES:])
        if kept == decoded and self.total_bytes == len(self.data):
            return kept
        note = f"Only the end of {self.total_bytes:,} bytes of output. For the rest, send it to a file and read that."
        return f"({note})\n{kept}"


async def run(command: str, env: Mapping[str, str], cwd: Path, seconds: float, max_seconds: float) -> str:
    """The exit status and output of a bash command, which gets `seconds` but never more than `max_seconds`."""
    seconds = min(seconds, max_seconds)
    tail = _OutputTail()
    argv = ["/bin/bash", "-c", "--", command]
    async with supervised(argv, env=env, cwd=cwd, stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT) as process:
        assert process.stdout
        with anyio.move_on_after(seconds):
            async for chunk in process.stdout:
                tail.add(chunk)
            status = await process.wait()
            log.debug("A command in %r ended with status %s", str(cwd), status)
            return f"Exit status {status}.\n{tail.text()}".rstrip("\n")
    log.info("A command in %r was stopped after %g s", str(cwd), seconds)
    raise LocumError(
        "timeout",
        cause=f"The command timed out after {seconds:g} s and was stopped.",
        advice=f"Run less at once, or give a `timeout` of up to {max_seconds:g}.",
        output=tail.text().rstrip("\n"),
    )
