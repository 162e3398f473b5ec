"""Child processes that leave nothing behind: each runs under a keeper."""

import os
import secrets
import subprocess
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import anyio
from anyio.abc import ByteReceiveStream, Process

from locum.bridge import keeper


@asynccontextmanager
async def kept_process(
    argv: Sequence[str],
    *,
    env: Mapping[str, str],
    cwd: Path,
    stdin: int = subprocess.PIPE,
    stderr: int = subprocess.PIPE,
) -> AsyncIterator[Process]:
    """Start `argv`. When the block is left, it and all that it started are gone."""
    keeper_end, leash = os.pipe()
    try:
        # Shielded, since a cancelled start would kill the keeper and orphan the command.
        with anyio.CancelScope(shield=True):
            process = await anyio.open_process(
                [sys.executable, "-I", "-S", keeper.__file__, str(keeper_end), secrets.token_hex(8), *argv],
                stdin=stdin,
                stderr=stderr,
                env=env,
                cwd=cwd,
                pass_fds=[keeper_end],
                start_new_session=True,  # A kill of the server's group must spare the keeper.
            )
    except BaseException:
        os.close(leash)
        raise
    finally:
        os.close(keeper_end)
    try:
        yield process
    finally:
        os.close(leash)
        with anyio.CancelScope(shield=True):
            await process.aclose()


@dataclass(frozen=True)
class Output:
    status: int
    stdout: str
    stderr: str


async def run(argv: Sequence[str], *, env: Mapping[str, str], cwd: Path, seconds: float) -> Output:
    """Run a command to its end. Raises TimeoutError after `seconds`."""
    out, err = bytearray(), bytearray()

    async def collect(stream: ByteReceiveStream | None, into: bytearray) -> None:
        assert stream
        async for chunk in stream:
            into += chunk

    with anyio.fail_after(seconds):
        async with kept_process(argv, env=env, cwd=cwd, stdin=subprocess.DEVNULL) as process:
            async with anyio.create_task_group() as readers:
                readers.start_soon(collect, process.stdout, out)
                readers.start_soon(collect, process.stderr, err)
            status = await process.wait()
    return Output(status, out.decode(errors="replace"), err.decode(errors="replace"))
