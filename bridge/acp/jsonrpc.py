"""JSON-RPC over lines, with a peer that may not keep to it."""

import itertools
import json
import re
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Any

import anyio
from anyio.abc import ByteReceiveStream, ByteSendStream
from anyio.streams.buffered import BufferedByteReceiveStream

from locum.bridge.acp.trace import Trace
from locum.bridge.errors import LocumError

MAX_LINE_BYTES = 64 * 2**20
# A stray print with no newline puts its text before the next message.
OBJECT_START = re.compile(rb'\{\s*"')
INTERNAL_ERROR_CODE = -32603
METHOD_NOT_FOUND = {"code": -32601, "message": "Method not found"}

Message = dict[str, Any]
# Takes a method and its parameters. For a request it gives the result, or None if there is no such method.
Handler = Callable[[str, Message], Message | None]


class RpcError(Exception):
    """The peer answered a request with an error, which may have any shape."""

    def __init__(self, error: Any) -> None:
        super().__init__(error)
        self.error = error

    @property
    def is_unknown_method(self) -> bool:
        return isinstance(self.error, dict) and self.error.get("code") == METHOD_NOT_FOUND["code"]

    @property
    def is_internal(self) -> bool:
        return isinstance(self.error, dict) and self.error.get("code") == INTERNAL_ERROR_CODE


class PendingRequest:
    """A request that awaits its response."""

    def __init__(self) -> None:
        self.answered = anyio.Event()
        self.result: Message | None = None
        """Set only if the request succeeded."""
        self._error: Exception | None = None

    def resolve(self, result: Message) -> None:
        self.result = result
        self.answered.set()

    def fail(self, error: Exception) -> None:
        self._error = error
        self.answered.set()

    async def wait(self) -> Message:
        await self.answered.wait()
        if self._error:
            raise self._error
        return self.result or {}


async def messages(stream: ByteReceiveStream, max_bytes: int = MAX_LINE_BYTES) -> AsyncIterator[Message]:
    """The JSON objects in a stream of lines. Banners and stray prints are skipped."""
    buffered = BufferedByteReceiveStream(stream)
    at_end = False
    while not at_end:
        try:
            line = await buffered.receive_until(b"\n", max_bytes)
        except anyio.IncompleteRead:
            line = buffered.buffer
            at_end = True
        if start := OBJECT_START.search(line):
            line = line[start.start() :]
        try:
            message = json.loads(line.decode(errors="replace"), strict=False)
        except (ValueError, RecursionError):
            continue
        if isinstance(message, dict):
            yield message


class JsonRpcClient:
    """One end of a JSON-RPC connection. Every message is traced in the debug log."""

    def __init__(self, peer: str, handle: Handler, scrub: Callable[[str], str]) -> None:
        self._handle = handle
        self._trace = Trace(peer, scrub)
        self._ids = itertools.count(1)
        self._pending: dict[str, PendingRequest] = {}
        self._closed_by: LocumError | None = None
        # Sending never waits, so a peer that stops reading cannot block a cancel.
        self._outbox, self._unsent = anyio.create_memory_object_stream[bytes](float("inf"))

    def request(self, method: str, params: Message) -> PendingRequest:
        if self._closed_by:
            raise self._closed_by.copy()
        request_id = next(self._ids)
        pending = PendingRequest()
        self._pending[str(request_id)] = pending
        self._send(id=request_id, method=method, params=params)
        return pending

    def notify(self, method: str, params: Message) -> None:
        self._send(method=method, params=params)

    async def write(self, stream: ByteSendStream) -> None:
        with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError, OSError):
            async for line in self._unsent:
                await stream.send(line)

    async def read(self, stream: ByteReceiveStream) -> None:
        """Handle each message before reading the next, which keeps a turn's updates in order."""
        async for message in messages(stream):
            self._trace.received(message)
            if isinstance(message.get("method"), str):
                self._receive_call(message)
            else:
                self._receive_response(message)

    def close(self, error: LocumError) -> None:
        """Fail every request, now and from now on."""
        self._closed_by = self._closed_by or error
        self._trace.close()
        self._outbox.close()
        self._unsent.close()
        for pending in self._pending.values():
            pending.fail(error.copy())
        self._pending.clear()

    def _receive_call(self, message: Message) -> None:
        params = message.get("params")
        result = self._handle(message["method"], params if isinstance(params, dict) else {})
        if "id" not in message:
            return
        if result is None:
            self._send(id=message["id"], error=METHOD_NOT_FOUND)
        else:
            self._send(id=message["id"], result=result)

    def _receive_response(self, message: Message) -> None:
        pending = self._pending.pop(str(message.get("id")), None)
        if not pending:
            return
        result = message.get("result")
        if error := message.get("error"):
            pending.fail(RpcError(error))
        elif isinstance(result, dict):
            pending.resolve(result)
        else:
            pending.resolve({})  # Some methods answer with null.

    def _send(self, **fields: Any) -> None:
        if not self._closed_by:
            message = {"jsonrpc": "2.0", **fields}
            self._trace.sent(message)
            self._outbox.send_nowait(json.dumps(message).encode() + b"\n")
