"""A server that is a child process. Unlike the MCP library's own, it cannot outlive Locum or fill its memory."""

import json
import os
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio
from anyio.abc import ByteReceiveStream, ByteSendStream, Process
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.client._transport import TransportStreams
from mcp.shared.message import SessionMessage
from mcp_types import jsonrpc_message_adapter
from pydantic import ValidationError

from locum.bridge.acp.jsonrpc import messages
from locum.bridge.acp.stderr import Stderr
from locum.bridge.agents.config import McpServerConfig
from locum.bridge.redaction import SECRET_NAME, Secrets
from locum.bridge.system.process import supervised
from locum.server.relay.failures import MAX_MESSAGE_BYTES, TOO_LARGE

EXIT_WAIT_SECONDS = 1


class StdioTransport:
    """The pipes to one server's process."""

    def __init__(self, config: McpServerConfig, secrets: Secrets, *, env: Mapping[str, str], cwd: Path) -> None:
        assert config.command
        self.is_broken = False
        self.failure_reason = ""
        """What became of the process, if it has gone."""
        self._argv = [os.path.expanduser(config.command[0]), *config.command[1:]]
        self._env = {name: value for name, value in env.items() if not SECRET_NAME.search(name)} | config.env
        self._cwd = cwd
        self._stderr = Stderr(secrets.scrub)
        self._stderr_closed = anyio.Event()

    @property
    def output(self) -> str:
        return self._stderr.tail()

    @asynccontextmanager
    async def open(self) -> AsyncIterator[TransportStreams]:
        received, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
        # Sending never waits, so a server that stops reading cannot block a cancel.
        outgoing, unsent = anyio.create_memory_object_stream[SessionMessage](float("inf"))
        with received, incoming, outgoing, unsent:
            async with (
                supervised(self._argv, env=self._env | {"PWD": str(self._cwd)}, cwd=self._cwd) as process,
                anyio.create_task_group() as tasks,
            ):
                assert process.stdin and process.stderr
                tasks.start_soon(self._read, process, received)
                tasks.start_soon(self._read_stderr, process.stderr)
                tasks.start_soon(_write, unsent, process.stdin)
                yield incoming, outgoing
                tasks.cancel_scope.cancel()

    async def _read(self, process: Process, received: MemoryObjectSendStream[SessionMessage | Exception]) -> None:
        assert process.stdout
        # Closing the stream fails the requests that wait, so the cause is settled first.
        with received, suppress(anyio.BrokenResourceError):
            try:
                async for message in messages(process.stdout, MAX_MESSAGE_BYTES):
                    with suppress(ValidationError):  # A server may print its log as JSON.
                        await received.send(SessionMessage(jsonrpc_message_adapter.validate_python(message)))
            except anyio.DelimiterNotFound:
                self.failure_reason = TOO_LARGE
            self.is_broken = True
            self.failure_reason = self.failure_reason or await self._how_it_ended(process)

    async def _how_it_ended(self, process: Process) -> str:
        with anyio.move_on_after(EXIT_WAIT_SECONDS):
            await self._stderr_closed.wait()
            return f"exited with status {await process.wait()}."
        return "closed its output."

    async def _read_stderr(self, stream: ByteReceiveStream) -> None:
        async for chunk in stream:
            self._stderr.add(chunk)
        self._stderr_closed.set()


async def _write(unsent: MemoryObjectReceiveStream[SessionMessage], stdin: ByteSendStream) -> None:
    with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError, OSError):
        async for each in unsent:
            message = each.message.model_dump(by_alias=True, exclude_unset=True)
            await stdin.send(json.dumps(message).encode() + b"\n")
