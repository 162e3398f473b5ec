"""The core's public face: ask an agent, wait for its answer, stop it, and shut down."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio
from anyio import to_thread
from anyio.abc import TaskGroup

from locum.bridge.agents.registry import AgentRegistry, ConfiguredAgent
from locum.bridge.errors import LocumError
from locum.bridge.progress import Progress
from locum.server.core.caller import Caller, Grant
from locum.server.core.models import ModelProbe
from locum.server.core.requests import AskRequest, ModelChoice, TurnResult
from locum.server.core.runner import Resources, TurnRunner
from locum.server.core.sessions import SessionPool
from locum.server.core.turn import Task, Turn
from locum.server.folder.attachments import attach
from locum.server.sandbox.shell import Shell
from locum.server.settings import Settings
from locum.server.store.database import Store, busy_error
from locum.server.store.records import ByteRange, Conversation, Excerpt, StoredTurn

T = TypeVar("T")
POLL_SECONDS = 0.1
FOREVER = float("inf")
WHOLE_ANSWER = ByteRange()
NO_FOLDER = "No folder is shared, as the server has no root. To set one, start it with --root, or set `roots`."
SHUT_DOWN = "Locum was interrupted, shut down or restarted."


class Service:
    """The conversations of one server. Turns run as tasks of `tasks`, so they outlive the calls that start them."""

    def __init__(
        self, settings: Settings, registry: AgentRegistry, *, store: Store, sessions: SessionPool, tasks: TaskGroup
    ) -> None:
        self.settings = settings
        self.registry = registry
        self.store = store
        self.sessions = sessions
        self.models = ModelProbe(registry, sessions)
        self.shell = Shell(settings, registry.env, registry.cache)
        self._resources = Resources(
            settings=settings, env=registry.env, store=store, sessions=sessions, shell=self.shell
        )
        self._tasks = tasks
        self._turns: dict[str, Turn] = {}
        """By conversation, the last turns that only this server knows: they run here, or could not be stored."""
        self._is_shutting_down = False

    async def ask(self, caller: Caller, request: AskRequest) -> TurnResult:
        """Run a turn to its end."""
        return await self.wait_or_stop(await self.start(caller, request), FOREVER, WHOLE_ANSWER)

    async def start(self, caller: Caller, request: AskRequest, on_text: Callable[[str], None] | None = None) -> Turn:
        """Start a turn. It runs on, whatever becomes of the call."""
        if request.conversation:
            conversation = await self.find(caller, request.conversation)
            agent = self.resolve_agent(caller, conversation.agent)
            grant = _grant_for_later_turn(caller, request, conversation)
        else:
            grant = caller.resolve_folder(request.cwd, request.access)
            agent = self.resolve_agent(caller, request.agent)
            conversation = _new_conversation(caller, agent, grant)

        attachments = []
        if request.files:
            attachments = await to_thread.run_sync(attach, caller.roots, grant.folder, request.files)
        default_model = caller.identity.default_models.get(agent.name) or agent.config.model
        task = Task(
            prompt=request.prompt,
            folder=grant.folder,
            time_limit=request.time_limit or self.settings.turn_timeout,
            attachments=attachments,
            model=request.model or conversation.model or default_model,
            effort=request.effort,
        )

        self._check_limits(caller, conversation)
        turn = Turn(conversation, task, parent=caller.turn, store=self.store, on_text=on_text)
        if not (caller.roots or caller.is_sub_agent or request.access == "none"):
            turn.add_note(NO_FOLDER)
        await self._begin(turn)
        self._tasks.start_soon(self._run, turn, agent)
        return turn

    async def wait(self, turn: Turn, seconds: float, part: ByteRange) -> TurnResult:
        with anyio.move_on_after(seconds):
            await turn.ended.wait()
        if turn.ended.is_set():
            return TurnResult(turn.conversation, turn.outcome, Excerpt.of(turn.text, part))
        return TurnResult(turn.conversation, turn.outcome, progress=turn.answer.progress)

    async def wait_or_stop(self, turn: Turn, seconds: float, part: ByteRange) -> TurnResult:
        """As `wait`, for whoever started the turn: if they give up, the turn stops."""
        try:
            return await self.wait(turn, seconds, part)
        except anyio.get_cancelled_exc_class():
            turn.stop("The call was cancelled, or the server was shut down or restarted.")
            raise

    async def get_answer(self, conversation: Conversation, seconds: float, part: ByteRange) -> TurnResult:
        """The conversation's last turn, once it has ended or `seconds` have passed."""
        if turn := self.local_turn(conversation.id):
            return await self.wait(turn, seconds, part)
        stored = await self._wait_for_other_server(conversation, seconds)
        if stored.outcome.status == "running":
            return TurnResult(conversation, stored.outcome)
        answer = await self.store.answer(stored.number, part)
        if part.offset and not answer.total:
            # A follow-up that failed with no answer must not hide the rest of the one before.
            stored = await self.store.last_answered_turn(conversation.id) or stored
            answer = await self.store.answer(stored.number, part)
        return TurnResult(conversation, stored.outcome, answer)

    async def stop(self, conversation: Conversation, part: ByteRange) -> TurnResult:
        """Stop the conversation's running turn, if it has one, and give what the turn had said."""
        if turn := self.local_turn(conversation.id):
            turn.stop("stop_agent was called. The conversation can go on.")
            return await self.wait(turn, FOREVER, part)
        result = await self.get_answer(conversation, 0, part)
        if result.outcome.status == "running":
            advice = "Stop it from the client that asked."
            raise LocumError("busy", "That turn is running in another Locum server.", advice)
        return result

    async def set_model(
        self, caller: Caller, model: str, *, agent_name: str | None, conversation_id: str | None, progress: Progress
    ) -> ModelChoice:
        """Try a model on its agent, then set it for a conversation, or as the caller's default."""
        conversation = await self.find(caller, conversation_id) if conversation_id else None
        if conversation and agent_name not in (None, conversation.agent):
            raise LocumError("bad_input", f"That conversation is with {conversation.agent}.", "Leave `agent` out.")
        agent = self.resolve_agent(caller, conversation.agent if conversation else agent_name)
        confirmed = await self.run_detached(lambda: self.models.try_model(caller, agent, model, progress))
        if conversation:
            await self.store.set_model(conversation.id, model)
        else:
            caller.identity.default_models[agent.name] = model
        chosen_for = conversation.id if conversation else None
        return ModelChoice(agent=agent.name, model=model, confirmed=confirmed, conversation=chosen_for)

    async def find(self, caller: Caller, conversation_id: str) -> Conversation:
        """A sub-agent finds only the conversations that it started."""
        conversation = await self.store.find(conversation_id.strip())
        if not conversation or (caller.is_sub_agent and conversation.parent != caller.conversation):
            advice = "Use the id from an earlier result of yours, or leave it out to start a new one."
            raise LocumError("unknown_conversation", f"There is no conversation {conversation_id[:60]!r}.", advice)
        return conversation

    def local_turn(self, conversation_id: str) -> Turn | None:
        return self._turns.get(conversation_id)

    def resolve_agent(self, caller: Caller, name: str | None) -> ConfiguredAgent:
        return caller.resolve_agent(self.registry, name, self.settings.default_agent)

    async def run_detached(self, work: Callable[[], Awaitable[T]]) -> T:
        """Await `work`, which runs on if this wait is cancelled, as an install or an audit must."""
        result = anyio.Future[T | Exception]()

        async def run() -> None:
            try:
                result.return_value = await work()
            except Exception as error:  # noqa: BLE001 - it is raised below
                result.return_value = error

        self._tasks.start_soon(run)
        await result.wait()
        if isinstance(result.return_value, Exception):
            raise result.return_value
        return result.return_value

    async def shut_down(self) -> None:
        """Stop every turn and agent. When this returns, what each turn had said is stored."""
        self._is_shutting_down = True
        turns = list(self._turns.values())
        for turn in turns:
            turn.stop(SHUT_DOWN)
        self.sessions.close_all()
        for turn in turns:
            await turn.ended.wait()

    def _check_limits(self, caller: Caller, conversation: Conversation) -> None:
        settings = self.settings
        if self._is_shutting_down:
            raise LocumError("busy", SHUT_DOWN, "Ask again once it has started.")
        if caller.is_sub_agent and not (caller.turn and caller.turn.is_running):
            raise LocumError("not_allowed", "Your own turn has ended.", "Make no more calls.")
        if caller.turn and caller.turn.top.asks >= settings.max_asks:
            cause = f"This task has used its {settings.max_asks} asks (`max_asks`)."
            raise LocumError("limit", cause, "Finish it yourself.")
        running = [each for each, turn in self._turns.items() if not turn.ended.is_set()]
        if len(running) >= settings.max_turns:
            advice = "Wait for one to end, or stop one, then ask again."
            raise LocumError("limit", f"{settings.max_turns} turns are running already (`max_turns`).", advice)
        if conversation.id in running:
            raise busy_error(conversation.id)

    async def _begin(self, turn: Turn) -> None:
        """The turn counts as running from before the store has it, so that no limit can be passed meanwhile."""
        conversation_id = turn.conversation.id
        unstored = self._turns.get(conversation_id)
        self._turns[conversation_id] = turn
        try:
            await turn.begin()
        except BaseException:
            del self._turns[conversation_id]
            if unstored:
                self._turns[conversation_id] = unstored
            raise

    async def _run(self, turn: Turn, agent: ConfiguredAgent) -> None:
        try:
            await TurnRunner(turn, agent, self._resources).run()
        finally:
            if turn.is_stored:
                del self._turns[turn.conversation.id]

    async def _wait_for_other_server(self, conversation: Conversation, seconds: float) -> StoredTurn:
        stored = await self.store.last_turn(conversation.id)
        with anyio.move_on_after(seconds):
            while stored.outcome.status == "running":
                await anyio.sleep(POLL_SECONDS)
                stored = await self.store.last_turn(conversation.id)
        return stored


def _new_conversation(caller: Caller, agent: ConfiguredAgent, grant: Grant) -> Conversation:
    return Conversation(
        agent=agent.name,
        folder=str(grant.path) if grant.path else None,
        access=grant.access,
        parent=caller.conversation,
        depth=caller.depth + 1,
    )


def _grant_for_later_turn(caller: Caller, request: AskRequest, conversation: Conversation) -> Grant:
    """What the conversation began with, checked against the caller's rights of today."""
    grant = caller.resolve_folder(conversation.folder, conversation.access)
    asked = grant
    if request.cwd or request.access:
        asked = caller.resolve_folder(request.cwd or conversation.folder, request.access or grant.access)
    if request.agent not in (None, conversation.agent) or (asked.path, asked.access) != (grant.path, grant.access):
        began = f"agent={conversation.agent}, cwd={conversation.folder}, access={grant.access}"
        advice = "Leave those out, or start a new conversation."
        raise LocumError("bad_input", f"A conversation keeps what it began with: {began}.", advice)
    return grant
