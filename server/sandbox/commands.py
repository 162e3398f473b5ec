"""Runs a shell command for a limited time, and keeps the end of what it prints."""

import logging
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path

import anyio
from anyio.abc import Process

from locum.bridge.system.process import supervised
from locum.server.folder.pages import PAGE_BYTES, PAGE_LINES

log = logging.getLogger(__name__)

BASH = ["/bin/bash", "-c", "--"]


@dataclass(frozen=True)
class CommandResult:
    """How a command ended."""

    status: int | None
    """None if it ran out of time."""
    output: str
    masked: Sequence[str] = ()
    new_repositories: Sequence[str] = ()
    """Each `.git` that it made in the folder."""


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


def start_supervised(argv: Sequence[str], env: Mapping[str, str], cwd: Path) -> AbstractAsyncContextManager[Process]:
    return supervised(argv, env=env, cwd=cwd, stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT)


async def finish(start: AbstractAsyncContextManager[Process], seconds: float) -> CommandResult:
    """Start a command, and wait until it and all that it started have ended."""
    tail = _OutputTail()
    status = None
    async with start as process:
        assert process.stdout
        with anyio.move_on_after(seconds):
            async for chunk in process.stdout:
                tail.add(chunk)
            status = await process.wait()
    log.debug("A command with a limit of %g s ended with status %s", seconds, status)
    return CommandResult(status, tail.text().rstrip("\n"))
