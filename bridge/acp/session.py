"""One ACP session: open or resume it, prompt it, cancel, and close."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import anyio

from locum.bridge.access import Access
from locum.bridge.acp.agent_errors import EngineCrashed
from locum.bridge.acp.answers.answer import Answer
from locum.bridge.acp.answers.reader import AnswerReader
from locum.bridge.acp.answers.record_reader import RecordReader
from locum.bridge.acp.ending import TurnEnding, conclude
from locum.bridge.acp.images import is_text_only
from locum.bridge.acp.jsonrpc import Message, RpcError
from locum.bridge.acp.login import LoginStatus
from locum.bridge.acp.mcp_server import McpServer
from locum.bridge.acp.messages import (
    ConfigUpdate,
    ContentBlock,
    CostUpdate,
    ImageBlock,
    OpenedSession,
    PermissionRequest,
    PromptResult,
    Update,
)
from locum.bridge.acp.models import ModelSelector
from locum.bridge.acp.pending_prompt import PendingPrompt
from locum.bridge.acp.permissions import PermissionPolicy
from locum.bridge.acp.pool import PooledProcess, ProcessPool
from locum.bridge.agents.launch import Launch
from locum.bridge.agents.session_dir import SessionDir
from locum.bridge.errors import LocumError
from locum.bridge.progress import Progress
from locum.bridge.system.jsondata import merge
from locum.bridge.usage import Usage

CONNECT_SECONDS = 10
MAX_TITLE_CHARACTERS = 120


@dataclass(frozen=True)
class ResumeInfo:
    """What it takes to resume a session in another process."""

    session_id: str
    cwd: Path
    cost: float
    """What the session has cost so far. Some agents go on counting from there."""


class Session:
    """One session in an agent's process. Make it with `reserve`, then `open` it, and always `close` it."""

    def __init__(
        self,
        *,
        process: PooledProcess,
        directory: SessionDir,
        server: McpServer,
        policy: PermissionPolicy,
        resume: ResumeInfo | None,
    ) -> None:
        self.id = ""
        self.launch = policy.launch
        self.directory = directory
        self.has_history = False
        """The session has been resumed or prompted."""
        self.copy_of: str | None = None
        """The id of the session that was to be resumed, if this one is a copy of it with all its history."""
        self.cost = 0.0
        """A running total, which is how agents report it."""
        self._process = process
        self._connection = process.connection
        self._server = server
        self._policy = policy
        self._resume_info = resume
        self._quirks = self.launch.agent.style.acp
        self._selector: ModelSelector | None = None
        self._reader: AnswerReader | None = None
        self._records: list[RecordReader] = []
        self._tokens_so_far = Usage()

    @classmethod
    def reserve(
        cls, pool: ProcessPool, launch: Launch, *, server: McpServer, access: Access, resume: ResumeInfo | None
    ) -> "Session":
        """Set up the session's directory, and take a place in a process, which starts if it has to."""
        directory = SessionDir(launch, resume.cwd if resume else None)
        if resume and resume.cwd != directory.path:
            resume = None  # Agents look a session up by its directory.
        directory.set_up(server.url, server.token)
        process_cwd = launch.private_cwd if launch.agent.isolated else directory.path
        process = pool.acquire(launch, process_cwd, resume.session_id if resume else None)
        process.connection.secrets.add(server.token)
        policy = PermissionPolicy(launch=launch, access=access, cwd=directory.path, our_tools=server.tools)
        return cls(process=process, directory=directory, server=server, policy=policy, resume=resume)

    @property
    def selector(self) -> ModelSelector:
        assert self._selector, "The session is not open."
        return self._selector

    @property
    def is_usable(self) -> bool:
        return self._process.is_usable and self._selector is not None and not self._selector.is_unknown

    @property
    def takes_images(self) -> bool:
        """Whether the agent takes images at all. `prompt` also refuses them for a model that does not."""
        return self._connection.initialize_result.takes_images

    @contextmanager
    def in_use(self, progress: Progress) -> Iterator[None]:
        stderr = self._connection.stderr
        scrub = self._connection.secrets.scrub
        progress.follow_process(stderr.tail, scrub)
        with self._process.running_turn(), stderr.during_turn():
            try:
                yield
            except EngineCrashed:
                self._process.mark_stuck("has lost its engine")  # Its idle and spare sessions may be lost too.
                raise
            finally:
                last_tail = stderr.tail()  # What comes later is about other conversations.
                progress.follow_process(lambda: last_tail, scrub)

    async def open(self, progress: Progress, check_version: Callable[[str], Awaitable[None]]) -> None:
        """`check_version` hears the version that the process reports, and may refuse it before a session exists."""
        connection = self._connection
        progress.report("starting (initialize)")
        await connection.ready()
        await check_version(connection.initialize_result.version)
        progress.report("opening a session (session/new)")
        try:
            async with connection.opening if self._quirks.open_in_turn else nullcontext():
                opened = await self._resume() or await self._create()
        except RpcError as error:
            raise connection.errors.at_start(error.error) from error
        finally:
            if not self.id:
                self._process.mark_draining()  # A half-open session can be freed only with its process.
        self._selector = ModelSelector(connection, self.id, opened)
        for option, value in self.launch.layer.options.items():
            await self._selector.set_option(option, value, "not_isolated")
        if self._quirks.settle is not None and self._server.tools:
            progress.report("connecting to its tools")
            with anyio.move_on_after(CONNECT_SECONDS):
                await self._server.connected.wait()
                await anyio.sleep(self._quirks.settle)

    async def prompt(self, blocks: Sequence[ContentBlock], answer: Answer) -> TurnEnding:
        """Run one turn. If this is cancelled, so is the turn."""
        if any(isinstance(block, ImageBlock) for block in blocks):
            await self._refuse_images_if_dropped()
        connection = self._connection
        reader = AnswerReader(
            answer,
            self._quirks,
            records=self._records,
            is_ours=self._policy.is_reported_as_ours,
            scrub=connection.secrets.scrub,
        )
        try:
            result = await self._exchange(blocks, reader)
            # Text that looks like an error is part of the answer, unless the turn has gone wrong.
            error_text = reader.error_text()
            if error_text is None and result.stop_reason not in ("refusal", "token_limit"):
                reader.release_held_text()
        finally:
            reader.close()
        return conclude(result, reader, error_text=error_text, errors=connection.errors)

    async def login_status(self) -> LoginStatus:
        return await self._connection.login_status()

    def close(self) -> None:
        if self.id:
            self._process.close_session(self.id, used=self.has_history)
        self._process.release()
        self.directory.clear(used=self.has_history or self._resume_info is not None)

    def on_update(self, update: Update) -> None:
        if isinstance(update, ConfigUpdate) and self._selector:
            self._selector.on_new_options(update.options)
        if isinstance(update, CostUpdate):
            self._count_cost(update)
        if self._reader:
            self._reader.apply(update)
            if self._reader.is_too_long:
                self._connection.rpc.notify("session/cancel", {"sessionId": self.id})

    def on_notification(self, params: Message) -> None:
        if self._reader:
            self._reader.apply_sign(params)

    def approves(self, request: PermissionRequest) -> bool:
        """A call is approved only during a turn, and only once, never for always."""
        if not self._reader:
            return False
        call = merge(self._reader.calls.details_of(request.call_id), request.details)
        objection = self._policy.objection(call)
        if not objection and request.can_approve_once:
            return True
        title = self._connection.secrets.scrub(str(call.get("title", "a tool call")))
        self._reader.answer.add_refusal(
            f"{title[:MAX_TITLE_CHARACTERS]} ({objection or 'it could not be approved just once'})"
        )
        return False

    def _opening_params(self) -> Message:
        servers = []
        if self._connection.initialize_result.takes_http_servers:
            servers = [self._server.over_http(self.launch.server_name)]
        elif not self._quirks.session_files:
            servers = [self._server.over_stdio(self.launch.server_name)]
        params: Message = {"cwd": str(self.directory.path), "mcpServers": servers}
        if self.launch.layer.meta:
            params["_meta"] = self.launch.layer.meta
        return params

    async def _create(self) -> OpenedSession:
        opened = OpenedSession.parse(await self._connection.open_session("session/new", self._opening_params()))
        if not opened.id or self._process.has_loaded(opened.id):
            cause = f"{self.launch.agent.name} gave no session of its own."
            raise LocumError("agent_crashed", cause, "If its style sets `share`, remove that.")
        await self._set_up(opened.id)
        return opened

    async def _set_up(self, session_id: str) -> None:
        self._process.mark_loaded(session_id)
        self._listen(session_id)
        for method, params in self.launch.layer.requests.items():
            try:
                await self._connection.call(method, {"sessionId": session_id, **params})
            except RpcError as error:
                if not error.is_unknown_method:  # The audit decides whether a version is isolated without the method.
                    raise

    async def _resume(self) -> OpenedSession | None:
        """None if the agent no longer has the session, or cannot resume one."""
        abilities = self._connection.initialize_result
        if not self._resume_info or not (abilities.can_resume or abilities.can_load):
            return None
        session_id = self._resume_info.session_id
        self._process.mark_loaded(session_id)
        method = "session/resume" if abilities.can_resume else "session/load"
        try:
            result = await self._connection.open_session(method, {"sessionId": session_id, **self._opening_params()})
        except RpcError:
            return await self._fork(session_id) if abilities.can_fork else None
        self._listen(session_id)
        self.has_history = True
        self.cost = self._resume_info.cost
        return OpenedSession.parse(result)

    async def _fork(self, session_id: str) -> OpenedSession | None:
        """An agent may lock a session that another server's process has open, and yet copy it."""
        try:
            result = await self._connection.call("session/fork", {"sessionId": session_id, **self._opening_params()})
        except RpcError:
            return None
        opened = OpenedSession.parse(result)
        if not opened.id or self._process.has_loaded(opened.id):
            return None
        await self._set_up(opened.id)
        self.has_history = True
        self.copy_of = session_id
        return opened

    def _listen(self, session_id: str) -> None:
        self.id = session_id
        self._records = RecordReader.all_of(self.launch, session_id)
        self._connection.listen(session_id, self)

    async def _refuse_images_if_dropped(self) -> None:
        model = self.selector.model
        if await is_text_only(self._connection, model):
            raise LocumError(
                "bad_input",
                cause=f"{self.launch.agent.name}'s model {model} declares no image input, so it would not see images.",
                advice="Leave them out, choose another model, or declare image input in the agent's own config.",
            )

    async def _exchange(self, blocks: Sequence[ContentBlock], reader: AnswerReader) -> PromptResult:
        pending = PendingPrompt(self._process, self.id, blocks)
        self._reader = reader
        self.has_history = True
        reader.answer.progress.report("waiting for its model")
        try:
            return await pending.wait(reader, has_records=bool(self._records))
        finally:
            self._reader = None
            self._count_tokens(pending.usage, reader.answer)

    def _count_cost(self, update: CostUpdate) -> None:
        # A total that has fallen was started again, as by a new process.
        spent = update.total - self.cost if update.total >= self.cost else update.total
        self.cost = update.total
        if self._reader and spent > 0:
            self._reader.answer.add_usage(Usage(cost=spent, currency=update.currency))

    def _count_tokens(self, reported: Usage | None, answer: Answer) -> None:
        if reported:
            answer.set_tokens(reported.tokens_since(self._tokens_so_far))
            if self._quirks.cumulative_usage:
                self._tokens_so_far = reported
