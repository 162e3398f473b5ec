"""The live set of conversations: start a turn, find one, limit them, stop them."""

import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path
from typing import TypeVar

import anyio
from anyio import to_thread
from anyio.abc import TaskGroup

from locum.bridge.access import Access, covers
from locum.bridge.agents.registry import AgentRegistry, ConfiguredAgent
from locum.bridge.errors import LocumError
from locum.server.core.caller import Caller
from locum.server.core.runner import Runner
from locum.server.core.sessions import Seats
from locum.server.core.turn import Turn
from locum.server.folder.attachments import attach
from locum.server.folder.paths import Folder, enter
from locum.server.settings import Settings
from locum.server.store.database import Store
from locum.server.store.records import Conversation
from locum.server.tools.registry import AskAgent

T = TypeVar("T")
MAX_PROMPT_CHARACTERS = 10_000_000
NO_FOLDER = "No folder is shared, as the server has no root. To set one, start it with --root, or set `roots`."


class Service:
    def __init__(self, settings: Settings, roster: AgentRegistry, store: Store, seats: Seats, tasks: TaskGroup) -> None:
        self.settings = settings
        self.roster = roster
        self.store = store
        self.seats = seats
        self.runner = Runner(settings, roster, store, seats)
        self.probes = anyio.Semaphore(4)
        """Bounds the sessions opened only to ask about models, which `max_turns` does not count."""
        self.tasks = tasks
        self._running: dict[str, Turn] = {}
        self._unstored: dict[str, Turn] = {}

    def find(self, caller: Caller, conversation_id: str) -> Conversation:
        conversation = self.store.find(conversation_id.strip())
        if not conversation or (caller.depth and conversation.parent != caller.conversation):
            advice = "Use the id from an earlier result of yours, or leave it out to start a new one."
            raise LocumError("unknown_conversation", f"There is no conversation {conversation_id[:60]!r}. {advice}")
        return conversation

    def turn_of(self, conversation: Conversation) -> Turn | None:
        """Its last turn, if only this server knows it: it runs here, or could not be stored."""
        return self._running.get(conversation.id) or self._unstored.get(conversation.id)

    def agent_for(self, caller: Caller, name: str | None) -> ConfiguredAgent:
        askable = [entry.name for entry in self.roster.usable if entry.is_open_to(caller.depth)]
        default = self.settings.default_agent if self.settings.default_agent in askable or not caller.depth else None
        name = name or default or next(iter(askable), None)
        if not name:
            installable = [entry.name for entry in self.roster.agents.values() if entry.styles[0].install]
            advice = f"Run `locum install AGENT` with one of {', '.join(installable)}, or `locum doctor`."
            raise LocumError("not_installed", f"No usable agent was found. {advice}")
        entry = self.roster.named(name)
        if not entry.is_open_to(caller.depth):
            raise LocumError("not_allowed", f"Sub-agents may not ask {name}. The user can set `nested = true` for it.")
        if obstacle := self.roster.why_unavailable(entry):
            raise obstacle
        return entry

    def share(self, caller: Caller, cwd: str | None, access: Access | None) -> tuple[Folder | None, Access]:
        """The folder and access that `caller` may give a conversation."""
        access = access or ("read" if covers(caller.allow, "read") else "none")
        if not covers(caller.allow, access):
            whose = "your own access, which `allow` caps" if caller.depth else "the `allow` setting (--allow)"
            raise LocumError("not_allowed", f"access={access} is more than {whose}: {caller.allow}. Ask for less.")
        folder = enter(caller.roots, cwd or ".") if cwd or (caller.roots and access != "none") else None
        return (folder, access) if folder and access != "none" else (None, "none")

    async def ask(self, caller: Caller, given: AskAgent) -> Turn:
        """Start a turn. It runs on, whatever becomes of the call."""
        _check_prompt(given.prompt)
        conversation, folder = self._continue(caller, given) if given.conversation else self._begin(caller, given)
        attachments = await to_thread.run_sync(attach, caller.roots, folder, given.files) if given.files else []
        config = self.roster.named(conversation.agent).config
        model = given.model or conversation.model or caller.models.get(conversation.agent) or config.model
        turn = Turn(conversation, folder, given.prompt, attachments, model, given.effort, caller.turn)
        turn.outcome.model = model
        if not (caller.roots or caller.depth or given.access == "none"):
            turn.outcome.notes.append(NO_FOLDER)

        self._check_limits(caller)
        turn.number = self.store.begin(conversation, given.prompt, turn.outcome)
        self._unstored.pop(conversation.id, None)
        self._running[conversation.id] = turn
        if turn.parent:
            turn.parent.children.add(turn)
            turn.lineage[-1].asks += 1
        self.tasks.start_soon(self._run, turn)
        return turn

    def note_change(self, turn: Turn, path: Path) -> None:
        for each in turn.lineage:
            each.note_change(path)
            with suppress(LocumError):  # The file is written all the same, and the turn's end will try again.
                self.store.save(each.number, each.so_far())

    async def outlast(self, work: Callable[[], Awaitable[T]]) -> T:
        """Await `work`, which runs on if this wait is cancelled."""
        result = anyio.Future[T | Exception]()

        async def run() -> None:
            try:
                result.return_value = await work()
            except Exception as error:  # noqa: BLE001 - it is raised below
                result.return_value = error

        self.tasks.start_soon(run)
        await result.wait()
        if isinstance(outcome := result.return_value, Exception):
            raise outcome
        return outcome

    def stop_all(self) -> None:
        self.seats.close_all()
        for turn in self._running.values():
            turn.stop("The turn was cut by a shutdown or restart of the server.")

    def abandon_all(self) -> None:
        """Store what each running turn has said so far. The process must end straight after."""
        self.stop_all()
        for turn in self._running.values():
            self.runner.record(turn)

    def _begin(self, caller: Caller, given: AskAgent) -> tuple[Conversation, Folder | None]:
        folder, access = self.share(caller, given.cwd, given.access)
        entry = self.agent_for(caller, given.agent)
        path = str(folder.path) if folder else None
        return Conversation(entry.name, path, access, caller.conversation, caller.depth + 1), folder

    def _continue(self, caller: Caller, given: AskAgent) -> tuple[Conversation, Folder | None]:
        conversation = self.find(caller, given.conversation or "")
        self.agent_for(caller, conversation.agent)
        folder, access = self.share(caller, conversation.folder, conversation.access)
        asked = self.share(caller, given.cwd or conversation.folder, given.access or access)
        same_place = (asked[0] and asked[0].path) == (folder and folder.path)
        if given.agent not in (None, conversation.agent) or asked[1] != access or not same_place:
            began = f"agent={conversation.agent}, cwd={conversation.folder}, access={access}"
            advice = "Leave those out, or start a new conversation."
            raise LocumError("bad_input", f"A conversation keeps what it began with: {began}. {advice}")
        return conversation, folder

    def _check_limits(self, caller: Caller) -> None:
        settings = self.settings
        if caller.depth and (not caller.turn or caller.turn.closing):
            raise LocumError("not_allowed", "Your own turn has ended.")
        if caller.turn and caller.turn.lineage[-1].asks >= settings.max_asks:
            raise LocumError(
                "limit", f"This task has used its {settings.max_asks} asks (`max_asks`). Finish it yourself."
            )
        if len(self._running) >= settings.max_turns:
            advice = "Wait for one to end, or stop one, then ask again."
            raise LocumError("limit", f"{settings.max_turns} turns are running already (`max_turns`). {advice}")

    async def _run(self, turn: Turn) -> None:
        try:
            await self.runner.run(turn)
        finally:
            if not self.runner.record(turn):
                self._unstored[turn.conversation.id] = turn
            del self._running[turn.conversation.id]
            if turn.parent:
                turn.parent.children.discard(turn)
            turn.ended.set()


def _check_prompt(prompt: str) -> None:
    if len(prompt) > MAX_PROMPT_CHARACTERS:
        advice = "Put the text in the folder, and name the file."
        raise LocumError("limit", f"The prompt is over {MAX_PROMPT_CHARACTERS:,} characters. {advice}")
    if not prompt.strip():
        raise LocumError("bad_input", "The prompt is empty. Say what the agent should do.")


@asynccontextmanager
async def open_conversations(
    settings: Settings, roster: AgentRegistry, loopback: socket.socket, *, keep_spares: bool
) -> AsyncIterator[Service]:
    """When the block is left, every turn has been stopped and stored, and every agent is gone."""
    url = f"http://127.0.0.1:{loopback.getsockname()[1]}/mcp"
    with closing(Store(settings.state_dir)) as store:
        async with anyio.create_task_group() as tasks:
            seats = Seats(settings, roster, tasks, url, keep_spares=keep_spares)
            conversations = Service(settings, roster, store, seats, tasks)
            try:
                yield conversations
            finally:
                conversations.stop_all()
                tasks.cancel_scope.cancel()
