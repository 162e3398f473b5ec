"""One ACP session: open or resume it, prompt it, cancel, and close."""

import secrets
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import anyio

from locum.bridge import documents
from locum.bridge.access import Access
from locum.bridge.answer import Answer, token_counts
from locum.bridge.causes import explain
from locum.bridge.errors import Failure
from locum.bridge.launch import EMPTY_REPOSITORY, Launch, write_all
from locum.bridge.permissions import Policy, outcome
from locum.bridge.picker import Picker
from locum.bridge.pool import Pool
from locum.bridge.progress import Progress
from locum.bridge.rpc import Message, Pending, RpcError
from locum.bridge.template import Expander, dig, merge, objects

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
    picker: Picker

    def __init__(self, pool: Pool, launch: Launch, link: Link, access: Access, bookmark: Bookmark | None) -> None:
        self.launch, self.link = launch, link
        self.id = ""
        self.resumed = False
        self.prompted = False
        self._acp = launch.agent.style.acp
        self._own_directory = not launch.in_folder and (self._acp.dir_per_session or bool(self._acp.session_files))
        self.cwd = self._choose_cwd(bookmark)
        self._bookmark = bookmark if bookmark and bookmark.cwd == self.cwd else None
        self._policy = Policy(launch, access, self.cwd, link.tools)
        self._answer: Answer | None = None
        self._tokens_so_far: Counter[str] = Counter()
        self.cost = 0.0
        """As a running total, which is how agents report it."""
        self._write_own_directory()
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
        progress.stderr = self._connection.stderr_tail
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
            self.picker = Picker(connection, self.id, state)
            for option, value in self.launch.recipe.options.items():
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
            while self._acp.quiet:
                await anyio.sleep(self._acp.quiet)
                if answer.progress.silence >= self._acp.quiet:
                    break
        except RpcError as error:
            raise explain(self.launch.agent, error.error, "model_error", self._connection.scrub) from error
        except anyio.get_cancelled_exc_class():
            await self._cancel(pending)
            answer.clear_suspect()
            raise
        finally:
            self._answer = None
            self._count_tokens(pending, answer)
        return self._conclude(result, answer)

    def strays(self) -> list[Path]:
        """What the agent's own tools have left in its private directory, mistaking it for the folder."""
        if self.launch.in_folder or not self.launch.folder:
            return []
        ours = [
            *EMPTY_REPOSITORY,
            *self._acp.session_files,
            *(name.removeprefix("cwd/") for name in self.launch.recipe.files),
        ]
        return sorted(set(self.cwd.iterdir()) - {self.cwd / Path(name).parts[0] for name in ours})

    def close(self) -> None:
        connection = self._connection
        if connection.listeners.get(self.id) is self:
            del connection.listeners[self.id]
            if self._capability("sessionCapabilities", "close") is not None and not connection.ended:
                self._tenancy.loaded[self.id] = connection.rpc.request("session/close", {"sessionId": self.id})
        self._tenancy.release()
        with suppress(OSError):
            for name in self._acp.session_files:
                documents.remove(self.cwd / name)
            if self._own_directory and not (self.prompted or self._bookmark):
                documents.remove(self.cwd)

    def on_update(self, update: Message) -> None:
        if update.get("sessionUpdate") == "config_option_update" and hasattr(self, "picker"):
            self.picker.state["configOptions"] = update.get("configOptions")
        if type(total := dig(update, "cost", "amount")) in (int, float):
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

    def _choose_cwd(self, bookmark: Bookmark | None) -> Path:
        if self.launch.in_folder and self.launch.folder:
            return self.launch.folder
        if not self._own_directory:
            return self.launch.private_cwd
        return self.launch.directory / "sessions" / (bookmark.cwd.name if bookmark else secrets.token_hex(6))

    def _write_own_directory(self) -> None:
        if self._own_directory:
            values = {"url": self.link.url, "token": self.link.token, "server": self.launch.server_name}
            write_all(self.cwd, EMPTY_REPOSITORY | Expander({}, values).expand(self._acp.session_files))

    def _parameters(self) -> Message:
        header = {"name": "Authorization", "value": f"Bearer {self.link.token}"}
        server = {"type": "http", "name": self.launch.server_name, "url": self.link.url, "headers": [header]}
        servers = [] if self._capability("mcpCapabilities", "http") is False else [server]
        meta = self.launch.recipe.meta
        return {"cwd": str(self.cwd), "mcpServers": servers} | ({"_meta": meta} if meta else {})

    async def _create(self) -> Message:
        state = await self._connection.call("session/new", self._parameters())
        session_id = state.get("sessionId")
        if not isinstance(session_id, str) or session_id in self._tenancy.loaded:
            advice = "If its style sets `share`, remove that."
            raise Failure("agent_crashed", f"{self.launch.agent.name} gave no session of its own. {advice}")
        self._listen(session_id)
        for method, params in self.launch.recipe.requests.items():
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
        if reason == "end_turn" and not (answer.calls or answer.text.strip()):
            silent = f"{agent.name} ended its turn with no answer.{answer.progress.last_words()}"
            raise Failure("empty_answer", f"{silent}\nAsk again, or choose another model.")
        return reason
