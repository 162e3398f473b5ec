"""Child processes that leave nothing behind: each runs under a supervisor."""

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

MAX_STDERR_BYTES = 1_000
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
    supervisor_end, parent_pipe = os.pipe()
    mark = secrets.token_hex(8)
    try:
        # Shielded, since a cancelled start would kill the supervisor and orphan the command.
        with anyio.CancelScope(shield=True):
            process = await anyio.open_process(
                [sys.executable, "-I", "-S", supervisor.__file__, str(supervisor_end), mark, *argv],
                stdin=stdin,
                stderr=stderr,
                env=env,
                cwd=cwd,
                pass_fds=[supervisor_end],
                start_new_session=True,  # A kill of the server's group must spare the supervisor.
            )
    except BaseException:
        os.close(parent_pipe)
        raise
    finally:
        os.close(supervisor_end)
    try:
        yield process
    finally:
        os.close(parent_pipe)
        with anyio.CancelScope(shield=True):
            await process.aclose()


@dataclass(frozen=True)
class ExitInfo:
    """How a program ended."""

    status: int | None
    """None if the reader had enough before the program ended."""
    stderr: str
    """The start of what the program wrote to its standard error."""


async def stream(
    argv: Sequence[str], env: Mapping[str, str], cwd: Path, take: Callable[[bytes], Awaitable[bool]]
) -> ExitInfo:
    """Pass a program's output to `take` for as long as `take` returns True."""
    stderr_start = bytearray()

    async def read_stderr(stderr: ByteReceiveStream) -> None:
        async for chunk in stderr:
            stderr_start.extend(chunk[: MAX_STDERR_BYTES - len(stderr_start)])

    async with supervised(argv, env=env, cwd=cwd, stdin=subprocess.DEVNULL) as process:
        assert process.stdout and process.stderr
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(read_stderr, process.stderr)
            async for chunk in process.stdout:
                if not await take(chunk):
                    tasks.cancel_scope.cancel()
                    return ExitInfo(None, "")
        return ExitInfo(await process.wait(), stderr_start.decode(errors="replace").strip())


async def collect(argv: Sequence[str], env: Mapping[str, str], cwd: Path, max_bytes: int) -> tuple[bytes, ExitInfo]:
    """Gather a program's output, and stop the program once there is more than `max_bytes` of it."""
    output = bytearray()

    async def take(chunk: bytes) -> bool:
        output.extend(chunk)
        return len(output) <= max_bytes

    exit_info = await stream(argv, env=env, cwd=cwd, take=take)
    return bytes(output), exit_info


@dataclass(frozen=True)
class Output:
    """What a program printed, and its exit status."""

    status: int | None
    stdout: str
    stderr: str


async def run(argv: Sequence[str], *, env: Mapping[str, str], cwd: Path, seconds: float) -> Output:
    """Run a command to its end. Raises TimeoutError after `seconds`."""
    with anyio.fail_after(seconds):
        output, exit_info = await collect(argv, env=env, cwd=cwd, max_bytes=MAX_OUTPUT_BYTES)
    return Output(exit_info.status, output.decode(errors="replace"), exit_info.stderr)
