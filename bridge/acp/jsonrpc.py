"""JSON-RPC over lines, with a peer that may not keep to it."""

import itertools
import json
import re
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import anyio
from anyio.abc import ByteReceiveStream, ByteSendStream
from anyio.streams.buffered import BufferedByteReceiveStream

from locum.bridge.errors import LocumError

MAX_LINE_BYTES = 64 * 2**20
# A stray print with no newline puts its text before the next message.
OBJECT_START = re.compile(rb'\{\s*"')
METHOD_NOT_FOUND = -32601

Message = dict[str, Any]
# Takes a method and its parameters. For a request it gives the result, or None if there is no such method.
Handler = Callable[[str, Message], Message | None]


class RpcError(Exception):
    def __init__(self, error: Any) -> None:
        super().__init__(error)
        self.error = error


@dataclass
class Pending:
    """A request that awaits its response."""

    answered: anyio.Event = field(default_factory=anyio.Event)
    outcome: Message | Exception = field(default_factory=dict)

    async def result(self) -> Message:
        await self.answered.wait()
        if isinstance(self.outcome, Exception):
            raise self.outcome
        return self.outcome


async def messages(stream: ByteReceiveStream, max_bytes: int = MAX_LINE_BYTES) -> AsyncIterator[Message]:
    """The JSON objects in a stream of lines. Banners and stray prints are skipped."""
    buffered = BufferedByteReceiveStream(stream)
    more = True
    while more:
        try:
            line = await buffered.receive_until(b"\n", max_bytes)
        except anyio.IncompleteRead:
            line, more = buffered.buffer, False
        start = OBJECT_START.search(line)
        try:
            message = json.loads(line[start.start() if start else 0 :].decode(errors="replace"), strict=False)
        except (ValueError, RecursionError):
            continue
        if isinstance(message, dict):
            yield message


class Rpc:
    def __init__(self, handle: Handler) -> None:
        self._handle = handle
        self._ids = itertools.count(1)
        self._pending: dict[str, Pending] = {}
        self._failure: LocumError | None = None
        # Sending never waits, so a peer that stops reading cannot block a cancel.
        self._outbox, self._unsent = anyio.create_memory_object_stream[bytes](float("inf"))

    def request(self, method: str, params: Message) -> Pending:
        if self._failure:
            raise LocumError(self._failure.kind, str(self._failure))
        number = next(self._ids)
        pending = self._pending[str(number)] = Pending()
        self._send(id=number, method=method, params=params)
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
            if isinstance(message.get("method"), str):
                self._receive_call(message)
            elif pending := self._pending.pop(str(message.get("id")), None):
                error, result = message.get("error"), message.get("result")
                pending.outcome = RpcError(error) if error else result if isinstance(result, dict) else {}
                pending.answered.set()

    def close(self, failure: LocumError) -> None:
        """Fail every request, now and from now on."""
        self._failure = self._failure or failure
        self._outbox.close()
        self._unsent.close()
        while self._pending:
            pending = self._pending.popitem()[1]
            pending.outcome = LocumError(failure.kind, str(failure))
            pending.answered.set()

    def _receive_call(self, message: Message) -> None:
        params = message.get("params")
        result = self._handle(message["method"], params if isinstance(params, dict) else {})
        if "id" not in message:
            return
        if result is None:
            self._send(id=message["id"], error={"code": METHOD_NOT_FOUND, "message": "Method not found"})
        else:
            self._send(id=message["id"], result=result)

    def _send(self, **message: Any) -> None:
        if not self._failure:
            self._outbox.send_nowait(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
