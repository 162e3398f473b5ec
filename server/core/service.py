"""The one way into the core: ask an agent, wait for its answer, stop it, and shut down."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

import anyio
from anyio import to_thread
from anyio.abc import TaskGroup

from locum.bridge.agents.configured import ConfiguredAgent
from locum.bridge.agents.registry import AgentRegistry
from locum.bridge.errors import LocumError
from locum.bridge.progress import Progress
from locum.bridge.system.imports import import_in_thread
from locum.server.core import attaching, lookup, stopping
from locum.server.core.applying import Changes
from locum.server.core.caller import Caller
from locum.server.core.granting import decide_grant
from locum.server.core.models import ModelProbe
from locum.server.core.requests import AskRequest, ModelChoice, TurnResult
from locum.server.core.resources import Resources
from locum.server.core.runner import TurnRunner
from locum.server.core.sessions import SessionPool
from locum.server.core.turn import STOPPED_ON_REQUEST, Task, Turn, TurnWatcher
from locum.server.relay.relay import Relay
from locum.server.sandbox.shell import Shell
from locum.server.settings import Settings
from locum.server.store.database import Store, busy_error
from locum.server.store.records import ByteRange, Conversation, Excerpt, Exchange, Outcome, StoredTurn

if TYPE_CHECKING:
    from locum.server.core.answer_schema import AnswerSchema

T = TypeVar("T")
FOREVER = float("inf")
WHOLE_ANSWER = ByteRange()
SHUT_DOWN = "Locum was interrupted, shut down or restarted."


class Service:
    """The conversations of one server. Turns run as tasks of `tasks`, so they outlive the calls that start them."""

    def __init__(
        self,
        settings: Settings,
        registry: AgentRegistry,
        *,
        store: Store,
        sessions: SessionPool,
        relay: Relay,
        tasks: TaskGroup,
    ) -> None:
        self.settings = settings
        self.registry = registry
        self.store = store
        self.sessions = sessions
        self.relay = relay
        self.models = ModelProbe(registry, sessions)
        self.changes = Changes(settings, store)
        self.shell = Shell(settings, registry.env, registry.cache)
        self._resources = Resources(
            settings=settings, env=registry.env, store=store, sessions=sessions, shell=self.shell, relay=relay
        )
        self._tasks = tasks
        self._turns: dict[str, Turn] = {}
        """By conversation, the last turns that only this server knows: they run here, or could not be stored."""
        self._is_shutting_down = False

    async def ask(self, caller: Caller, request: AskRequest) -> TurnResult:
        """Run a turn to its end. Even if this is cancelled, the conversation is free to go on afterwards."""
        turn = await self.start(caller, request)
        try:
            return await self.wait_or_stop(turn, FOREVER, WHOLE_ANSWER)
        except anyio.get_cancelled_exc_class():
            with anyio.CancelScope(shield=True):
                await turn.ended.wait()
            raise

    async def start(self, caller: Caller, request: AskRequest, watcher: TurnWatcher | None = None) -> Turn:
        """Start a turn. It runs on, whatever becomes of the call."""
        schema = await _read_schema(request.schema) if request.schema else None
        if request.conversation:
            conversation = await self.find(caller, request.conversation)
            agent = self._agent_of(caller, conversation, request.agent)
        else:
            agent = self.resolve_agent(caller, request.agent)
            conversation = _new_conversation(caller, agent)
        grant = await decide_grant(self.store, caller, request, conversation, is_new=not request.conversation)

        attachments = []
        if request.files:
            attachments = await to_thread.run_sync(
                attaching.attachments, caller, grant, request.files, self.settings.state_dir
            )
        default_model = caller.identity.default_models.get(agent.name) or agent.config.model
        task = Task(
            prompt=request.prompt,
            grant=grant,
            max_steps=self.settings.max_steps,
            time_limit=request.time_limit,
            schema=schema,
            attachments=attachments,
            model=request.model or conversation.model or default_model,
            effort=request.effort,
        )

        self._check_limits(caller, conversation)
        turn = Turn(conversation, task, parent=caller.turn, store=self.store, watcher=watcher)
        if not (caller.roots or caller.is_sub_agent or request.access == "none"):
            turn.add_note(str(caller.no_folder_error()))
        await self._begin(turn)
        self._tasks.start_soon(self._run, turn, agent)
        return turn

    async def wait(self, turn: Turn, seconds: float, part: ByteRange) -> TurnResult:
        with anyio.move_on_after(seconds):
            await turn.ended.wait()
        if not turn.ended.is_set():
            return TurnResult(turn.conversation, turn.outcome, progress=turn.progress, recent_steps=turn.steps.recent)
        json_answer = turn.text if turn.outcome.is_json and part.offset == 0 else None
        return await self._ended(turn.conversation, turn.outcome, Excerpt.of(turn.text, part), json_answer)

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
        stored = await stopping.wait_for_end(self.store, conversation.id, seconds)
        return await self._stored_result(conversation, stored, part)

    async def result_of(self, conversation: Conversation, number: int, part: ByteRange) -> TurnResult:
        """How one turn stands, even if the conversation has gone on since."""
        turn = self.local_turn(conversation.id)
        if turn and turn.has_number(number):
            return await self.wait(turn, 0, part)
        return await self._stored_result(conversation, await self.store.turn(number), part)

    async def exchanges(self, conversation: Conversation) -> list[Exchange]:
        """Every turn of the conversation, up to this moment."""
        if turn := self.local_turn(conversation.id):
            with suppress(LocumError):
                await turn.save()
        return await self.store.exchanges(conversation.id)

    async def stop(self, conversation: Conversation, part: ByteRange) -> TurnResult:
        """Stop the conversation's running turn, in whichever server, and give what the turn had said."""
        if turn := self.local_turn(conversation.id):
            turn.stop(STOPPED_ON_REQUEST)
            return await self.wait(turn, FOREVER, part)
        stored = await stopping.stop_through_store(self.store, conversation.id)
        return await self._stored_result(conversation, stored, part)

    async def set_model(
        self, caller: Caller, model: str, *, agent_name: str | None, conversation_id: str | None, progress: Progress
    ) -> ModelChoice:
        """Try a model on its agent, then set it for a conversation, or as the caller's default."""
        conversation = await self.find(caller, conversation_id) if conversation_id else None
        if conversation:
            agent = self._agent_of(caller, conversation, agent_name)
        else:
            agent = self.resolve_agent(caller, agent_name)
        confirmed = await self.run_detached(lambda: self.models.try_model(caller, agent, model, progress))
        if conversation:
            await self.store.set_model(conversation.id, model)
        else:
            caller.identity.default_models[agent.name] = model
        chosen_for = conversation.id if conversation else None
        return ModelChoice(agent=agent.name, model=model, confirmed=confirmed, conversation=chosen_for)

    async def find(self, caller: Caller, name: str) -> Conversation:
        return await lookup.find(self.store, caller, name)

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

    def _agent_of(self, caller: Caller, conversation: Conversation, named: str | None) -> ConfiguredAgent:
        if named not in (None, conversation.agent):
            advice = "Leave `agent` out, or start a new conversation."
            raise LocumError("bad_input", f"That conversation is with {conversation.agent}.", advice)
        return self.resolve_agent(caller, conversation.agent)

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

    async def _stored_result(self, conversation: Conversation, turn: StoredTurn, part: ByteRange) -> TurnResult:
        store = self.store
        if turn.outcome.status == "running":
            return TurnResult(conversation, turn.outcome, recent_steps=await store.recent_steps(turn.number))
        answer = await store.answer(turn.number, part)
        if part.offset and not answer.total:
            # A follow-up that failed with no answer must not hide the rest of the one before.
            turn = await store.last_answered_turn(conversation.id) or turn
            answer = await store.answer(turn.number, part)
        json_answer = None
        if turn.outcome.is_json and part.offset == 0:
            json_answer = (await store.answer(turn.number, WHOLE_ANSWER)).data
        return await self._ended(conversation, turn.outcome, answer, json_answer)

    async def _ended(
        self, conversation: Conversation, outcome: Outcome, answer: Excerpt, json_answer: bytes | None
    ) -> TurnResult:
        awaits_apply = await self.changes.is_unapplied(conversation)
        return TurnResult(conversation, outcome, answer, json_answer=json_answer, awaits_apply=awaits_apply)


async def _read_schema(text: str) -> "AnswerSchema":
    await import_in_thread("locum.server.core.answer_schema")  # jsonschema is slow to import, and seldom needed.
    from locum.server.core.answer_schema import AnswerSchema

    return await to_thread.run_sync(AnswerSchema, text)


def _new_conversation(caller: Caller, agent: ConfiguredAgent) -> Conversation:
    """It has no folder until its first turn is granted one."""
    return Conversation(
        agent=agent.name,
        folder=None,
        access="none",
        project=str(caller.project) if caller.project else None,
        parent=caller.conversation,
        depth=caller.depth + 1,
    )
