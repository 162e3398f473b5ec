"""Child processes that leave nothing behind: each runs under a keeper."""

import os
import secrets
import subprocess
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import anyio
from anyio.abc import ByteReceiveStream, Process

from locum.bridge.system import supervisor

MAX_COMPLAINT_BYTES = 1_000
MAX_OUTPUT_BYTES = 64 * 2**20


@asynccontextmanager
async def supervised(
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
                [sys.executable, "-I", "-S", supervisor.__file__, str(keeper_end), secrets.token_hex(8), *argv],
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
class ExitInfo:
    status: int | None
    """None if the reader had enough before the program ended."""
    stderr: str


async def stream(
    argv: Sequence[str], env: Mapping[str, str], cwd: Path, take: Callable[[bytes], Awaitable[bool]]
) -> ExitInfo:
    """Pass a program's output to `take` for as long as that asks for more."""
    complaint = bytearray()

    async def listen(stderr: ByteReceiveStream) -> None:
        async for chunk in stderr:
            complaint.extend(chunk[: MAX_COMPLAINT_BYTES - len(complaint)])

    async with supervised(argv, env=env, cwd=cwd, stdin=subprocess.DEVNULL) as process:
        assert process.stdout and process.stderr
        async with anyio.create_task_group() as listener:
            listener.start_soon(listen, process.stderr)
            async for chunk in process.stdout:
                if not await take(chunk):
                    listener.cancel_scope.cancel()
                    return ExitInfo(None, "")
        return ExitInfo(await process.wait(), complaint.decode(errors="replace").strip())


async def collect(argv: Sequence[str], env: Mapping[str, str], cwd: Path, most_bytes: int) -> tuple[bytes, ExitInfo]:
    output = bytearray()

    async def take(chunk: bytes) -> bool:
        output.extend(chunk)
        return len(output) <= most_bytes

    ending = await stream(argv, env, cwd, take)
    return bytes(output), ending


@dataclass(frozen=True)
class Output:
    status: int | None
    stdout: str
    stderr: str


async def run(argv: Sequence[str], *, env: Mapping[str, str], cwd: Path, seconds: float) -> Output:
    """Run a command to its end. Raises TimeoutError after `seconds`."""
    with anyio.fail_after(seconds):
        output, ending = await collect(argv, env, cwd, MAX_OUTPUT_BYTES)
    return Output(ending.status, output.decode(errors="replace"), ending.stderr)
