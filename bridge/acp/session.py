"""One ACP session: open or resume it, prompt it, cancel, and close."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import anyio

from locum.bridge.access import Access
from locum.bridge.acp.agent_errors import explain
from locum.bridge.acp.answer import Answer, token_counts
from locum.bridge.acp.jsonrpc import Message, Pending, RpcError
from locum.bridge.acp.model_selector import ModelSelector
from locum.bridge.acp.permissions import Policy, outcome
from locum.bridge.acp.pool import Pool
from locum.bridge.agents.launch import Launch
from locum.bridge.agents.private_dir import SessionDir
from locum.bridge.errors import LocumError
from locum.bridge.progress import Progress
from locum.bridge.system.jsondata import dig, merge, objects

CANCEL_GRACE_SECONDS = 1.5
CONNECT_SECONDS = 10


@dataclass
class Link:
    """A session's way back to this server."""

    url: str
    token: str = field(repr=False)
    tools: tuple[str, ...]
    listed: anyio.Event = field(default_factory=anyio.Event)
    """Set once the agent has asked for its tools."""


@dataclass(frozen=True)
class Bookmark:
    """What it takes to resume a session in another process."""

    session_id: str
    cwd: Path
    cost: float
    """What it has cost so far. Some agents go on counting from there."""


class Session:
    picker: ModelSelector

    def __init__(self, pool: Pool, launch: Launch, link: Link, access: Access, bookmark: Bookmark | None) -> None:
        self.launch, self.link = launch, link
        self.id = ""
        self.resumed = False
        self.prompted = False
        self._acp = launch.agent.style.acp
        self.workplace = SessionDir(launch, bookmark.cwd if bookmark else None)
        self.cwd = self.workplace.path
        self._bookmark = bookmark if bookmark and bookmark.cwd == self.cwd else None
        self._policy = Policy(launch, access, self.cwd, link.tools)
        self._answer: Answer | None = None
        self._tokens_so_far: Counter[str] = Counter()
        self.cost = 0.0
        """As a running total, which is how agents report it."""
        self.workplace.set_up(link.url, link.token)
        process_cwd = launch.private_cwd if launch.agent.isolated else self.cwd
        self._tenancy = pool.hold(launch, process_cwd, self._bookmark.session_id if self._bookmark else None)
        self._connection = self._tenancy.connection
        self._connection.secrets.add(link.token)

    @property
    def usable(self) -> bool:
        return not (self._connection.ended or self._tenancy.stuck or self.picker.unsure)

    @property
    def takes_images(self) -> bool:
        return bool(self._capability("promptCapabilities", "image"))

    @contextmanager
    def in_use(self, progress: Progress) -> Iterator[None]:
        """While in use, the session keeps its process alive even if a neighbour is stuck."""
        progress.stderr = partial(self._connection.stderr_tail, since=self._connection.stderr_bytes)
        progress.scrub = self._connection.scrub
        self._tenancy.turns += 1
        try:
            yield
        finally:
            self._tenancy.turns -= 1
            self._tenancy.review()

    async def open(self, progress: Progress, vet: Callable[[str], Awaitable[None]]) -> None:
        """`vet` hears the version that the process reports, and may refuse it before a session exists."""
        connection, agent = self._connection, self.launch.agent
        progress.report("starting (initialize)")
        await connection.ready()
        await vet(str(dig(connection.hello, "agentInfo", "version") or ""))
        progress.report("opening a session (session/new)")
        try:
            async with connection.opening if self._acp.open_in_turn else anyio.Lock(fast_acquire=True):
                state = await self._resume() or await self._create()
            self.picker = ModelSelector(connection, self.id, state)
            for option, value in self.launch.layer.options.items():
                await self.picker.set_option(option, value)
        except RpcError as error:
            raise explain(agent, error.error, "agent_crashed", connection.scrub) from error
        finally:
            # A session that was left half open can only be freed with its process.
            self._tenancy.worn |= not self.id
        if self._acp.settle is not None and self.link.tools:
            progress.report("connecting to its tools")
            with anyio.move_on_after(CONNECT_SECONDS):
                await self.link.listed.wait()
                await anyio.sleep(self._acp.settle)

    async def prompt(self, blocks: list[Message], answer: Answer) -> str:
        """Run one turn, and give its stop reason. If this is cancelled, so is the turn."""
        pending = self._connection.rpc.request("session/prompt", {"sessionId": self.id, "prompt": blocks})
        self._answer, self.prompted = answer, True
        answer.progress.report("waiting for its model")
        try:
            result = await pending.result()
        except RpcError as error:
            raise explain(self.launch.agent, error.error, "model_error", self._connection.scrub) from error
        except BaseException:
            await self._cancel(pending)
            answer.clear_suspect()
            raise
        finally:
            await self._hear_out(answer)
            self._answer = None
            self._count_tokens(pending, answer)
        return self._conclude(result, answer)

    def close(self) -> None:
        connection = self._connection
        if connection.listeners.get(self.id) is self:
            del connection.listeners[self.id]
            if self._capability("sessionCapabilities", "close") is not None and not connection.ended:
                self._tenancy.loaded[self.id] = connection.rpc.request("session/close", {"sessionId": self.id})
        self._tenancy.release()
        self.workplace.clear(used=self.prompted or bool(self._bookmark))

    def on_update(self, update: Message) -> None:
        if update.get("sessionUpdate") == "config_option_update" and hasattr(self, "picker"):
            self.picker.state["configOptions"] = update.get("configOptions")
        if type(total := dig(update, "cost", "amount")) in (int, float) and 0 <= total < 1e12:
            spent = total - self.cost if total >= self.cost else total
            self.cost = total
            if self._answer and spent > 0:
                cost = round(self._answer.cost.get("cost", 0) + spent, 8)
                self._answer.cost = {"cost": cost, "currency": str(dig(update, "cost", "currency") or "USD")}
        if self._answer:
            self._answer.apply(update, self._acp)
            if self._answer.overflow:
                self._connection.rpc.notify("session/cancel", {"sessionId": self.id})

    def on_permission(self, request: Message) -> Message:
        answer = self._answer
        if answer:
            asked = next(iter(objects([request.get("toolCall")])), {})
            known = answer.calls.get(str(asked.get("toolCallId")), {})
            call = merge(known, {key: value for key, value in asked.items() if value})
            objection = self._policy.objection(call)
            if not objection and (approval := outcome(request, approve=True)):
                return approval
            title = self._connection.scrub(str(call.get("title", "a tool call")))[:120]
            answer.refusals.append(f"{title} ({objection or 'it could not be approved just once'})")
        # Some agents end the whole turn on `cancelled`, so that is the last resort.
        return outcome(request, approve=False) or {"outcome": {"outcome": "cancelled"}}

    def _capability(self, *path: str) -> object:
        return dig(self._connection.hello, "agentCapabilities", *path)

    def _parameters(self) -> Message:
        header = {"name": "Authorization", "value": f"Bearer {self.link.token}"}
        server = {"type": "http", "name": self.launch.server_name, "url": self.link.url, "headers": [header]}
        servers = [] if self._capability("mcpCapabilities", "http") is False else [server]
        meta = self.launch.layer.meta
        return {"cwd": str(self.cwd), "mcpServers": servers} | ({"_meta": meta} if meta else {})

    async def _create(self) -> Message:
        state = await self._connection.call("session/new", self._parameters())
        session_id = state.get("sessionId")
        if not isinstance(session_id, str) or session_id in self._tenancy.loaded:
            advice = "If its style sets `share`, remove that."
            raise LocumError("agent_crashed", f"{self.launch.agent.name} gave no session of its own. {advice}")
        self._listen(session_id)
        for method, params in self.launch.layer.requests.items():
            await self._connection.call(method, {"sessionId": session_id, **params})
        return state

    async def _resume(self) -> Message | None:
        """None if the agent no longer has the session, or cannot resume one."""
        silently = self._capability("sessionCapabilities", "resume") is not None
        if not (self._bookmark and (silently or self._capability("loadSession"))):
            return None
        session_id = self._bookmark.session_id
        self._tenancy.loaded[session_id] = None
        try:
            method = "session/resume" if silently else "session/load"
            state = await self._connection.call(method, {"sessionId": session_id, **self._parameters()})
        except RpcError:
            return None
        self._listen(session_id)
        self.resumed, self.cost = True, self._bookmark.cost
        return state or {"sessionId": session_id}

    def _listen(self, session_id: str) -> None:
        self.id = session_id
        self._tenancy.loaded[session_id] = None
        self._connection.listeners[session_id] = self

    async def _cancel(self, pending: Pending) -> None:
        if pending.answered.is_set():
            return
        self._connection.rpc.notify("session/cancel", {"sessionId": self.id})
        with anyio.move_on_after(CANCEL_GRACE_SECONDS, shield=True):
            await pending.answered.wait()
        self._tenancy.stuck |= not pending.answered.is_set()

    async def _hear_out(self, answer: Answer) -> None:
        """Text that comes after the end of a turn belongs to it, however it ended, and never to the next."""
        with anyio.move_on_after(20 * self._acp.quiet, shield=True):
            while self._acp.quiet:
                await anyio.sleep(self._acp.quiet)
                if answer.progress.silence >= self._acp.quiet:
                    return

    def _count_tokens(self, pending: Pending, answer: Answer) -> None:
        if reported := token_counts(dig(pending.outcome, "usage")):
            answer.tokens = reported - self._tokens_so_far
            if self._acp.cumulative_usage:
                self._tokens_so_far = reported

    def _conclude(self, result: Message, answer: Answer) -> str:
        agent = self.launch.agent
        if answer.overflow:
            raise answer.overflow
        if answer.marked_failed or (answer.suspect and not answer.tokens):
            raise explain(agent, answer.suspect or answer.text, "model_error", self._connection.scrub)
        answer.clear_suspect()
        reason = str(result.get("stopReason") or "end_turn")[:80]
        if reason == "end_turn" and not (answer.text.strip() or (answer.calls and not answer.refusals)):
            when = " after a refusal" if answer.refusals else ""
            silent = f"{agent.name} ended its turn{when} with no answer.{answer.progress.last_words()}"
            raise LocumError("empty_answer", f"{silent}\nAsk again, or choose another model.")
        return reason
