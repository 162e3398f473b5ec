"""What each tool does, in one short function."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import anyio

from locum.bridge.errors import LocumError, disk_error
from locum.bridge.progress import Progress
from locum.server.core import models
from locum.server.core.caller import Caller
from locum.server.core.service import Service
from locum.server.core.turn import Turn
from locum.server.store.records import Conversation
from locum.server.tools import registry as offers
from locum.server.tools import replies
from locum.server.tools.folder import TOOLS, FolderContext, FolderTool
from locum.server.tools.paging import Page, page, page_of
from locum.server.tools.replies import Reply

T = TypeVar("T")
PROBE_SECONDS = 45
MAX_CALLS_LOGGED = 1000
POLL_SECONDS = 0.1


@dataclass
class Call:
    """One call to a tool."""

    live: Service
    caller: Caller
    progress: Progress = field(default_factory=lambda: Progress("working"))
    turn: Turn | None = None
    """The turn that it waits for."""

    def doing(self) -> str:
        if not self.turn:
            return self.progress.doing
        return f"{self.turn.conversation.agent}: {replies.doing(self.turn.outcome, self.turn.answer.progress)}"

    def deadline(self, wait: float | None) -> anyio.CancelScope:
        return anyio.move_on_after(min(self.live.settings.wait if wait is None else wait, self.caller.patience))

    async def probe(self, work: Callable[[], Awaitable[T]]) -> T:
        """Starting an agent can mean an install and an audit, which must survive a client that gives up."""
        with self.deadline(max(self.live.settings.wait, PROBE_SECONDS)):
            return await self.live.outlast(work)
        raise LocumError("timeout", f"The agent is still {self.progress.doing}. That goes on, so call again shortly.")

    async def wait_for(self, turn: Turn, wait: float | None, offset: int = 0) -> Reply:
        self.turn = turn
        with self.deadline(wait):
            await turn.ended.wait()
        if turn.ended.is_set():
            shown = page_of(turn.text, offset, self.live.settings.page_bytes)
            return replies.of_turn(turn.conversation, turn.outcome, shown)
        return replies.of_turn(turn.conversation, turn.so_far(), Page(), turn.answer.progress)


async def ask_agent(call: Call, given: offers.AskAgent) -> Reply:
    turn = await call.live.ask(call.caller, given)
    try:
        return await call.wait_for(turn, given.wait)
    except anyio.get_cancelled_exc_class():
        turn.stop("The call was cancelled, or the server was shut down or restarted.")
        raise


async def get_answer(call: Call, given: offers.GetAnswer) -> Reply:
    conversation, store = call.live.find(call.caller, given.conversation), call.live.store
    if turn := call.live.turn_of(conversation):
        return await call.wait_for(turn, given.wait, given.offset)
    with call.deadline(given.wait):
        while _runs_elsewhere(call, conversation):
            await anyio.sleep(POLL_SECONDS)
    [(number, outcome)] = store.turns(conversation.id, most=1)
    if outcome.status == "running":
        return replies.of_turn(conversation, outcome, Page())
    if given.offset and not store.answer(number, 0, 0)[1]:
        # A follow-up that failed with no answer must not hide the rest of the one before.
        answered = (each for each in reversed(store.turns(conversation.id)) if store.answer(each[0], 0, 0)[1])
        number, outcome = next(answered, (number, outcome))
    window, total = store.answer(number, given.offset, call.live.settings.page_bytes)
    return replies.of_turn(conversation, outcome, page(window, given.offset, total))


async def stop_agent(call: Call, given: offers.StopAgent) -> Reply:
    conversation = call.live.find(call.caller, given.conversation)
    if turn := call.live.turn_of(conversation):
        turn.stop("stop_agent was called. The conversation can go on.")
        await turn.ended.wait()
    elif _runs_elsewhere(call, conversation):
        raise LocumError("busy", "That turn is running in another Locum server. Stop it from the client that asked.")
    return await get_answer(call, offers.GetAnswer(conversation=conversation.id, wait=0))


async def list_models(call: Call, given: offers.ListModels) -> Reply:
    if not given.agent:
        return models.agents_ready(call.live, call.caller)
    return await call.probe(partial(models.listing, call.live, call.caller, given, call.progress))


async def set_model(call: Call, given: offers.SetModel) -> Reply:
    conversation = call.live.find(call.caller, given.conversation) if given.conversation else None
    if conversation and given.agent not in (None, conversation.agent):
        raise LocumError("bad_input", f"That conversation is with {conversation.agent}. Leave `agent` out.")
    entry = call.live.agent_for(call.caller, conversation.agent if conversation else given.agent)
    confirmed = await call.probe(partial(models.try_model, call.live, call.caller, entry, given.model, call.progress))
    facts = {"status": "done", "agent": entry.name, "model": given.model}
    if conversation:
        call.live.store.update(conversation, model=given.model)
        facts["conversation"] = conversation.id
    else:
        call.caller.models[entry.name] = given.model
    applies = "from its next turn" if conversation else f"in your new conversations with {entry.name}"
    return Reply([replies.headline(facts, confirmed=confirmed)], f"The model applies {applies}.", facts)


def _runs_elsewhere(call: Call, conversation: Conversation) -> bool:
    return any(outcome.status == "running" for _, outcome in call.live.store.turns(conversation.id, most=1))


RUN: dict[str, Callable[[Call, Any], Awaitable[Reply]]] = {
    tool.__name__: tool for tool in (ask_agent, get_answer, stop_agent, list_models, set_model)
}
FOLDER_TOOLS: dict[str, FolderTool] = {tool.name: tool for tool in TOOLS}


async def call_tool(call: Call, name: str, arguments: dict[str, Any]) -> Reply:
    """Run a tool for whoever the token says is calling. A failure is a reply."""
    turn = call.caller.turn
    if not call.caller.depth:
        return await _dispatch(call, name, arguments)
    if turn and not turn.closing:
        with turn.serving():
            reply = await _dispatch(call, name, arguments)
            _log(turn, name, arguments, reply)
            return reply
    return replies.of_failure(LocumError("not_allowed", "Your turn has ended. Make no more calls."))


async def _dispatch(call: Call, name: str, arguments: dict[str, Any]) -> Reply:
    caller, settings = call.caller, call.live.settings
    folder = caller.folder
    names = offers.names_offered(settings, caller.depth, folder, caller.allow)
    try:
        if name not in names:
            raise _not_offered(name, names, caller)
        if name in offers.DELEGATION:
            return await RUN[name](call, offers.DELEGATION[name].arguments.read(arguments))
        assert folder and caller.turn
        bench = FolderContext(
            folder, call.live.roster.env, caller.patience, partial(call.live.note_change, caller.turn)
        )
        return Reply([], await FOLDER_TOOLS[name].run(bench, FOLDER_TOOLS[name].arguments.read(arguments)))
    except LocumError as failure:
        known = failure.kind != "unknown_conversation" and str(arguments.get("conversation") or "")[:60]
        return replies.of_failure(failure, known or None)
    except OSError as error:
        return replies.of_failure(disk_error(error))


def _not_offered(name: str, names: tuple[str, ...], caller: Caller) -> LocumError:
    yours = f"Your tools: {', '.join(names) or 'none'}."
    if name in offers.DELEGATION:
        return LocumError("limit", f"You are at the depth limit (`max_depth`), so do the task yourself. {yours}")
    if name in FOLDER_TOOLS and caller.depth:
        return LocumError("not_allowed", f"{name} is not granted here: your access is {caller.allow}. {yours}")
    return LocumError("bad_input", f"There is no tool {name[:60]!r}. {yours}")


def _log(turn: Turn, name: str, arguments: dict[str, Any], reply: Reply) -> None:
    abridged = {key[:40]: value[:200] if isinstance(value, str) else value for key, value in arguments.items()}
    line = replies.next_call(name[:60], **abridged)[:600]
    if len(turn.outcome.calls) < MAX_CALLS_LOGGED:
        turn.outcome.calls.append(f"{line} -> {reply.facts.get('error', 'ok')}")
        if reply.facts.get("error") == "not_allowed":
            turn.outcome.refusals.append(f"{line[:120]} (not allowed)")
