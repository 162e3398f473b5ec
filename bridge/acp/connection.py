"""One agent process, from its start to its end, and the sessions that it carries."""

import itertools
import logging
import shlex
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Protocol

import anyio
from anyio.abc import ByteReceiveStream, ByteSendStream, Process

from locum.bridge.acp.agent_errors import ErrorReader
from locum.bridge.acp.jsonrpc import MAX_LINE_BYTES, JsonRpcClient, Message, RpcError
from locum.bridge.acp.login import LoginStatus, PromptWatcher, RefreshLock
from locum.bridge.acp.messages import PROTOCOL_VERSION, InitializeResult, PermissionRequest, Update, parse_update
from locum.bridge.acp.stderr import Stderr
from locum.bridge.agents.launch import Launch
from locum.bridge.agents.model_catalog import write_catalog
from locum.bridge.errors import LocumError, internal_error
from locum.bridge.redaction import Secrets
from locum.bridge.system.cache import Cache
from locum.bridge.system.process import supervised

log = logging.getLogger(__name__)

EXIT_WAIT_SECONDS = 0.5
MAX_RETRIES = 3
SLOW_FAILURE_SECONDS = 1
_process_numbers = itertools.count(1)


class SessionListener(Protocol):
    """What hears an agent's messages about one session."""

    def on_update(self, update: Update) -> None: ...

    def on_notification(self, params: Message) -> None: ...

    def approves(self, request: PermissionRequest) -> bool: ...


class Connection:
    """An agent's process and the ACP connection to it. `run` lasts as long as the process."""

    def __init__(self, launch: Launch, start_timeout: float) -> None:
        self.launch = launch
        self.label = f"{launch.agent.name}#{next(_process_numbers)}"
        """Tells this process from the agent's others in the debug log."""
        self.secrets = _secrets_of(launch)
        self.errors = ErrorReader(launch, self.secrets.scrub)
        self.rpc = JsonRpcClient(self.label, self._handle, self.secrets.scrub)
        self.initialize_result = InitializeResult()
        self.opening = anyio.Lock()
        """Held while a session opens, for an agent that must open them one at a time."""
        self.stderr = Stderr(self.secrets.scrub)
        self.refresh_lock = RefreshLock(launch.agent.expander().text(launch.agent.style.login.refresh_lock))
        self._name = launch.agent.name
        self._start_timeout = start_timeout
        self._listeners: dict[str, SessionListener] = {}
        self._initialized_or_ended = anyio.Event()
        self._ended = anyio.Event()
        self._output_closed = False
        self._restarts = 0
        self._ended_by: LocumError | None = None
        self._scope = anyio.CancelScope()

    @property
    def has_ended(self) -> bool:
        return self._output_closed or self._ended_by is not None

    async def run(self, cwd: Path, cache: Cache) -> None:
        launch = self.launch
        try:
            with self._scope:
                launch.write_files()
                await write_catalog(launch, cache, self._start_timeout)
                await self._run_process(cwd)
                while not self._ended_by:
                    self._prepare_restart()
                    await self._run_process(cwd)
            launch.restore_links()
        except LocumError as error:
            self.end(error)
        except OSError as error:
            advice = "Check that `state_dir` has room and can be written."
            self.end(LocumError("agent_crashed", f"Cannot start {self._name}: {error}.", advice))
        except Exception as error:  # Whatever one agent sends, it must not take the server down.
            log.exception("Locum could not follow %s", self.label)
            self.end(internal_error(error))
        finally:
            self.end()

    async def ready(self) -> None:
        await self._initialized_or_ended.wait()
        if self._ended_by:
            raise self._ended_by.copy()

    def end(self, error: LocumError | None = None) -> None:
        """End the process. Whoever still waits on it gets `error`."""
        if self._ended_by:
            return
        log.debug("ending %s: %s", self.label, error or "it is no longer needed")
        self._ended_by = error or LocumError("agent_crashed", f"{self._name} was ended.", "Ask again.")
        self.rpc.close(self._ended_by)
        self._initialized_or_ended.set()
        self._ended.set()
        self._scope.cancel()

    async def require_alive_for(self, seconds: float) -> None:
        """Raise the error that ends the process within that time, if one does."""
        with anyio.move_on_after(seconds):
            await self._ended.wait()
        if self._ended_by:
            raise self._ended_by.copy()

    def listen(self, session_id: str, listener: SessionListener) -> None:
        self._listeners[session_id] = listener

    def stop_listening(self, session_id: str) -> None:
        self._listeners.pop(session_id, None)

    async def call(self, method: str, params: Message) -> Message:
        """A request that is part of starting up, and so has a deadline."""
        with anyio.move_on_after(self._start_timeout):
            return await self.rpc.request(method, params).wait()
        raise LocumError(
            "timeout",
            cause=f"{self._name} did not answer {method} within {self._start_timeout:g} s.",
            advice="Run it by hand to see what it waits for, or raise `start_timeout`.",
            output=self.stderr.tail(),
        )

    async def open_session(self, method: str, params: Message) -> Message:
        """As `call`. On a busy machine an agent can miss a deadline of its own, so a slow failure is tried again."""
        for _ in range(MAX_RETRIES):
            began = anyio.current_time()
            try:
                return await self.call(method, params)
            except RpcError as error:
                is_slow = anyio.current_time() - began >= SLOW_FAILURE_SECONDS
                is_unexplained = error.is_internal and self.errors.at_start(error.error).kind == "agent_crashed"
                if not (is_slow and is_unexplained):
                    raise
        return await self.call(method, params)

    async def login_status(self) -> LoginStatus:
        """What the agent says of its login, which may be nothing."""
        if self.initialize_result.tells_login:
            with suppress(RpcError):
                status = LoginStatus.parse(await self.call("auth/status", {}))
                await self.refresh_lock.released()  # What is noted of a login lapses when its file is rewritten.
                return replace(status, account=self.secrets.scrub(status.account))
        return LoginStatus()

    def _watched(self, stdout: ByteReceiveStream) -> ByteReceiveStream:
        prompt = self.launch.agent.style.login.prompt
        if not prompt:
            return stdout
        return PromptWatcher(stdout, prompt, lambda: self.end(self.errors.not_logged_in("It asks for a new login.")))

    async def _run_process(self, cwd: Path) -> None:
        launch = self.launch
        log.debug("starting %s in %s: %s", self.label, cwd, shlex.join(map(self.secrets.scrub, launch.argv)))
        async with supervised(launch.argv, env=launch.env | {"PWD": str(cwd)}, cwd=cwd) as process:
            try:
                await self._talk(process)
            finally:
                if process.returncode is None:
                    await self.refresh_lock.released()

    def _may_restart(self) -> bool:
        """Whether the process ended only because another copy of the agent was starting too."""
        pattern = self.launch.agent.style.acp.start_race
        if not pattern or self._initialized_or_ended.is_set() or self._restarts == MAX_RETRIES:
            return False
        return self.stderr.holds(pattern)

    def _prepare_restart(self) -> None:
        self.rpc.close(LocumError("agent_crashed", f"{self._name} was started again.", "Ask again."))
        self.rpc = JsonRpcClient(self.label, self._handle, self.secrets.scrub)
        self._output_closed = False
        self._restarts += 1

    async def _talk(self, process: Process) -> None:
        """Ends the connection, unless the process is to be started again."""
        assert process.stdin and process.stdout and process.stderr
        stderr_closed = anyio.Event()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._read_stderr, process.stderr, stderr_closed)
            tasks.start_soon(self._write, process.stdin)
            tasks.start_soon(self._initialize)
            try:
                await self.rpc.read(self._watched(process.stdout))
            except anyio.DelimiterNotFound:
                cause = f"{self._name} sent a line of over {MAX_LINE_BYTES // 2**20} MiB."
                self.end(LocumError("limit", cause, "Ask again, for less."))
            self._output_closed = True
            with anyio.move_on_after(EXIT_WAIT_SECONDS):
                await stderr_closed.wait()
                await process.wait()
            if self._may_restart():
                tasks.cancel_scope.cancel()
            elif process.returncode is None:
                self._crash("closed its output")
            else:
                self._crash(f"exited with status {process.returncode}")

    def _crash(self, what_it_did: str) -> None:
        error = LocumError(
            "agent_crashed",
            cause=f"{self._name} {what_it_did}.",
            advice="Ask again: the conversation will resume. If it recurs, run `locum doctor`.",
            output=self.stderr.tail(),
        )
        self.end(error)

    async def _write(self, stream: ByteSendStream) -> None:
        await self.rpc.write(stream)
        await anyio.sleep(2 * EXIT_WAIT_SECONDS)  # If the process has died, its exit status tells more.
        self._crash("closed its input")

    async def _read_stderr(self, stream: ByteReceiveStream, closed: anyio.Event) -> None:
        logged_bytes = 0
        async for chunk in stream:
            self.stderr.add(chunk)
            # Only whole lines are logged, as a secret that is split in two would not be recognised.
            if chunk.endswith(b"\n") and log.isEnabledFor(logging.DEBUG):
                log.debug("stderr of %s: %s", self.label, self.stderr.since(logged_bytes))
                logged_bytes = self.stderr.size
        closed.set()

    async def _initialize(self) -> None:
        params = {
            "protocolVersion": PROTOCOL_VERSION,
            "clientCapabilities": self.launch.agent.style.acp.capabilities,
            "clientInfo": {"name": "locum", "version": "1"},
        }
        try:
            self.initialize_result = InitializeResult.parse(await self.call("initialize", params))
            self.errors = replace(self.errors, login_methods=self.initialize_result.login_methods)
        except RpcError as error:
            self.end(self.errors.at_start(error.error))
        except LocumError as error:
            self.end(error)
        spoken = self.initialize_result.protocol_version
        if spoken != PROTOCOL_VERSION:
            advice = f"Locum speaks version {PROTOCOL_VERSION}; try `locum install`."
            self.end(LocumError("agent_crashed", f"{self._name} speaks ACP version {spoken!r:.20}.", advice))
        self._initialized_or_ended.set()

    def _handle(self, method: str, params: Message) -> Message | None:
        listener = self._listeners.get(str(params.get("sessionId")))
        if method == "session/request_permission":
            request = PermissionRequest.parse(params)
            return request.response(approve=listener is not None and listener.approves(request))
        if method == "session/update" and listener and isinstance(params.get("update"), dict):
            listener.on_update(parse_update(params["update"]))
        elif listener:
            listener.on_notification(params)
        return None


def _secrets_of(launch: Launch) -> Secrets:
    secrets = Secrets()
    secrets.add_from([launch.env, launch.layer.env, launch.layer.meta, *launch.layer.files.values()])
    secrets.add_from_command(launch.argv)
    return secrets
