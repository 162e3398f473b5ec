"""Running git and ripgrep: with a bare environment, a time limit, and output read as it comes."""

import os
import subprocess
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import anyio
from anyio.abc import ByteReceiveStream

from locum.bridge.process import kept_process

MOST_SECONDS = 30
MOST_COMPLAINT_BYTES = 1_000


def bare(env: Mapping[str, str]) -> dict[str, str]:
    """Only what finds git and the user's ignore file. A relative PATH entry would find the project's own programs."""
    path = os.pathsep.join(filter(os.path.isabs, os.get_exec_path(env)))
    return {name: env[name] for name in ("HOME", "XDG_CONFIG_HOME") if name in env} | {"PATH": path or os.defpath}


@dataclass(frozen=True)
class Ending:
    status: int | None
    """None if the reader had enough before the program ended."""
    complaint: str


async def stream(
    argv: Sequence[str], env: Mapping[str, str], cwd: Path, take: Callable[[bytes], Awaitable[bool]]
) -> Ending:
    """Pass a program's output to `take` for as long as that asks for more."""
    complaint = bytearray()

    async def listen(stderr: ByteReceiveStream) -> None:
        async for chunk in stderr:
            complaint.extend(chunk[: MOST_COMPLAINT_BYTES - len(complaint)])

    async with kept_process(argv, env=env, cwd=cwd, stdin=subprocess.DEVNULL) as process:
        assert process.stdout and process.stderr
        async with anyio.create_task_group() as listener:
            listener.start_soon(listen, process.stderr)
            async for chunk in process.stdout:
                if not await take(chunk):
                    listener.cancel_scope.cancel()
                    return Ending(None, "")
        return Ending(await process.wait(), complaint.decode(errors="replace").strip())


async def collect(argv: Sequence[str], env: Mapping[str, str], cwd: Path, most_bytes: int) -> tuple[bytes, Ending]:
    output = bytearray()

    async def take(chunk: bytes) -> bool:
        output.extend(chunk)
        return len(output) <= most_bytes

    ending = await stream(argv, env, cwd, take)
    return bytes(output), ending
