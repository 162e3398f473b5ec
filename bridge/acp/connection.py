"""One agent process, from its start to its end, and the sessions that it carries."""

import re
from pathlib import Path
from typing import Protocol

import anyio
from anyio.abc import ByteReceiveStream, ByteSendStream, Process

from locum.bridge.acp.agent_errors import explain
from locum.bridge.acp.jsonrpc import MAX_LINE_BYTES, Message, Rpc, RpcError
from locum.bridge.agents.launch import SECRET_NAME, Launch
from locum.bridge.agents.model_catalog import write_catalog
from locum.bridge.errors import LocumError
from locum.bridge.system.cache import Cache
from locum.bridge.system.process import supervised

PROTOCOL_VERSION = 1
STDERR_BYTES = 4000
TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class Listener(Protocol):
    def on_update(self, update: Message) -> None: ...

    def on_permission(self, request: Message) -> Message: ...


class Connection:
    def __init__(self, launch: Launch, start_timeout: float) -> None:
        self.launch = launch
        self.rpc = Rpc(self._handle)
        self.hello: Message = {}
        """The agent's response to `initialize`."""
        self.listeners: dict[str, Listener] = {}
        self.secrets = {value for name, value in launch.env.items() if SECRET_NAME.search(name) and len(value) > 7}
        self.opening = anyio.Lock()
        self.ended = False
        self.stderr_bytes = 0
        self._name = launch.agent.name
        self._start_timeout = start_timeout
        self._settled = anyio.Event()
        self._failure: LocumError | None = None
        self._stderr = b""
        self._scope = anyio.CancelScope()

    async def run(self, cwd: Path, cache: Cache) -> None:
        launch = self.launch
        try:
            with self._scope:
                launch.write_files()
                await write_catalog(launch, cache, self._start_timeout)
                async with supervised(launch.argv, env=launch.env | {"PWD": str(cwd)}, cwd=cwd) as process:
                    await self._talk(process)
            launch.restore_links()
        except LocumError as failure:
            self.end(failure)
        except OSError as error:
            advice = "Check that `state_dir` has room and can be written."
            self.end(LocumError("agent_crashed", f"Cannot start {self._name}: {error}. {advice}"))
        except Exception as error:  # noqa: BLE001 - whatever one agent sends, it must not take the server down
            self.end(
                LocumError("agent_crashed", f"Locum could not follow {self._name}: {self.scrub(repr(error))[:500]}")
            )
        finally:
            self.end()

    async def ready(self) -> None:
        await self._settled.wait()
        if self._failure:
            raise LocumError(self._failure.kind, str(self._failure))

    def end(self, failure: LocumError | None = None) -> None:
        self.ended = True
        self._failure = self._failure or failure or LocumError("agent_crashed", f"{self._name} was ended. Ask again.")
        self.rpc.close(self._failure)
        self._settled.set()
        self._scope.cancel()

    async def call(self, method: str, params: Message) -> Message:
        """A request that is part of starting up, and so has a deadline."""
        with anyio.move_on_after(self._start_timeout):
            return await self.rpc.request(method, params).result()
        silent = f"{self._name} did not answer {method} within {self._start_timeout:g} s.{self._last_words()}"
        raise LocumError("timeout", f"{silent}\nRun it by hand to see what it waits for, or raise `start_timeout`.")

    def scrub(self, text: str) -> str:
        for secret in self.secrets:
            text = text.replace(secret, "[secret]")
        return text

    def stderr_tail(self, since: int = 0) -> str:
        """`since` leaves out what came before a turn, which in a shared process is about other conversations."""
        fresh = self._stderr[max(len(self._stderr) - (self.stderr_bytes - since), 0) :]
        # Cut after scrubbing, so that no half of a secret remains.
        return TERMINAL_CODES.sub("", self.scrub(fresh.decode(errors="replace"))).strip()[-STDERR_BYTES // 4 :]

    def _last_words(self) -> str:
        return f" Its standard error ends:\n{tail}" if (tail := self.stderr_tail()) else ""

    async def _talk(self, process: Process) -> None:
        assert process.stdin and process.stdout and process.stderr
        drained = anyio.Event()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._drain, process.stderr, drained)
            tasks.start_soon(self._write, process.stdin)
            tasks.start_soon(self._initialize)
            try:
                await self.rpc.read(process.stdout)
            except anyio.DelimiterNotFound:
                too_long = f"{self._name} sent a line of over {MAX_LINE_BYTES >> 20} MiB. Ask again, for less."
                self.end(LocumError("limit", too_long))
            self.ended = True
            with anyio.move_on_after(0.5):
                await drained.wait()
                await process.wait()
            how = "closed its output" if process.returncode is None else f"exited with status {process.returncode}"
            advice = "Ask again: the conversation will resume. If it recurs, run `locum doctor`."
            self.end(LocumError("agent_crashed", f"{self._name} {how}.{self._last_words()}\n{advice}"))

    async def _write(self, stream: ByteSendStream) -> None:
        await self.rpc.write(stream)
        await anyio.sleep(1)  # If the process has died, its exit status tells more.
        self.end(LocumError("agent_crashed", f"{self._name} closed its input.{self._last_words()}\nAsk again."))

    async def _drain(self, stream: ByteReceiveStream, drained: anyio.Event) -> None:
        async for chunk in stream:
            self._stderr = (self._stderr + chunk)[-STDERR_BYTES:]
            self.stderr_bytes += len(chunk)
        drained.set()

    async def _initialize(self) -> None:
        hello = {
            "protocolVersion": PROTOCOL_VERSION,
            "clientCapabilities": self.launch.agent.style.acp.capabilities,
            "clientInfo": {"name": "locum", "version": "1"},
        }
        try:
            self.hello = await self.call("initialize", hello)
        except RpcError as error:
            self.end(explain(self.launch.agent, error.error, "agent_crashed", self.scrub))
        except LocumError as failure:
            self.end(failure)
        if (spoken := self.hello.get("protocolVersion", PROTOCOL_VERSION)) != PROTOCOL_VERSION:
            advice = f"Locum speaks version {PROTOCOL_VERSION}; try `locum install`."
            self.end(LocumError("agent_crashed", f"{self._name} speaks ACP version {spoken!r:.20}. {advice}"))
        self._settled.set()

    def _handle(self, method: str, params: Message) -> Message | None:
        listener = self.listeners.get(str(params.get("sessionId")))
        if method == "session/request_permission":
            return listener.on_permission(params) if listener else {"outcome": {"outcome": "cancelled"}}
        if method == "session/update" and listener and isinstance(params.get("update"), dict):
            listener.on_update(params["update"])
        return None
