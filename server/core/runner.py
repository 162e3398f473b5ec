"""One turn, from finding its agent to storing its answer."""

import logging
import shutil
import time
from pathlib import Path

import anyio

from locum.bridge.access import Access
from locum.bridge.acp.session import Bookmark, Session
from locum.bridge.agents.launch import plan
from locum.bridge.agents.registry import AgentRegistry, ConfiguredAgent
from locum.bridge.errors import LocumError, disk_error
from locum.bridge.progress import Progress
from locum.bridge.system import files
from locum.server.core import prompt as briefing
from locum.server.core.sessions import Order, Seat, Seats
from locum.server.core.turn import Turn
from locum.server.folder.paths import Folder
from locum.server.settings import Settings
from locum.server.store.database import Store
from locum.server.tools.registry import names_offered

log = logging.getLogger("locum")
CUTS = {"max_tokens": "The model reached its token limit.", "refusal": "The model ended with a refusal."}


class Runner:
    def __init__(self, settings: Settings, roster: AgentRegistry, store: Store, seats: Seats) -> None:
        self._settings = settings
        self._roster = roster
        self._store = store
        self._seats = seats

    async def order(
        self, entry: ConfiguredAgent, folder: Folder | None, access: Access, depth: int, progress: Progress
    ) -> Order:
        agent = await self._roster.resolve(entry, progress)
        await self._roster.require_isolation(agent, None, progress)
        launch = plan(agent, folder.path if folder else None, access, self._settings.state_dir)
        return Order(launch, folder, access, depth, names_offered(self._settings, depth, folder, access))

    async def run(self, turn: Turn) -> None:
        outcome, progress = turn.outcome, turn.answer.progress
        try:
            with turn.scope, anyio.fail_after(self._settings.turn_timeout):
                await self._converse(turn)
        except LocumError as failure:
            outcome.fail(failure)
        except TimeoutError:
            late = f"The turn passed `turn_timeout` ({self._settings.turn_timeout:g} s) while {progress.doing}."
            outcome.fail(
                LocumError("timeout", f"{late}{progress.last_words()}\nAsk it to go on, or raise the setting.")
            )
        except OSError as error:
            outcome.fail(disk_error(error))
        except Exception as error:
            log.exception("A turn failed")
            outcome.fail(LocumError("agent_crashed", f"Locum failed: {error!r}. Ask again, and please report this."))
        finally:
            with anyio.CancelScope(shield=True):
                await turn.wind_up()

    def record(self, turn: Turn) -> bool:
        """Store an ended turn, and say whether that worked. Nobody is told `done` of an answer that may be lost."""
        outcome, answer = turn.outcome, turn.answer
        turn.text = answer.text.encode()
        outcome.usage = {**answer.tokens, **answer.cost}
        outcome.refusals += answer.refusals
        outcome.seconds = round(time.time() - outcome.started, 3)
        try:
            self._store.finish(turn.number, outcome, turn.text)
        except LocumError as failure:
            outcome.fail(LocumError(failure.kind, f"The answer is below, but will not outlast this server. {failure}"))
            return False
        return True

    async def _converse(self, turn: Turn) -> None:
        conversation, progress = turn.conversation, turn.answer.progress
        entry = self._roster.named(conversation.agent)
        earlier = self._store.turns(conversation.id, most=2)[:-1]
        last_turn, last_answered = (earlier[0][0], earlier[0][1].status == "done") if earlier else (0, False)
        order = await self.order(entry, turn.folder, conversation.access, conversation.depth, progress)
        bookmark = None
        if conversation.session_id and conversation.session_cwd:
            bookmark = Bookmark(conversation.session_id, Path(conversation.session_cwd), conversation.session_cost)
        async with self._seats.use(order, progress, conversation.id, bookmark, last_turn) as seat:
            session, seat.last_turn = seat.session, turn.number
            await self._choose(turn, entry, session)
            reason = await self._prompt(turn, entry, seat, last_answered)
        if order.tools and not seat.caller.listed.is_set():
            turn.outcome.notes.append("The agent never connected to this server, so it had no tools from it.")
        if reason == "end_turn":
            turn.outcome.status, turn.outcome.cause = "done", ""
        elif not turn.closing:
            turn.outcome.status = "stopped" if reason == "cancelled" else "cut"
            turn.outcome.cause = f"{CUTS.get(reason, 'The agent ended its turn early.')} ({reason})"

    async def _choose(self, turn: Turn, entry: ConfiguredAgent, session: Session) -> None:
        conversation, picker = turn.conversation, session.picker
        turn.answer.progress.report("choosing its model")
        await picker.choose_model(turn.model)
        turn.outcome.model, turn.outcome.confirmed = picker.model, picker.confirmed
        effort = turn.effort or conversation.effort or entry.config.effort
        if effort and not turn.effort and not picker.efforts.values:
            turn.outcome.notes.append(f"This model has no efforts, so {effort!r} was not applied.")
        elif effort:
            await picker.choose_effort(effort)
        # A default that the agent confirms is pinned too, or a resumed session would follow a changed config.
        pinned = picker.model if picker.confirmed and picker.model in picker.models.values else None
        self._store.update(conversation, effort=turn.effort or conversation.effort)
        # Unless set_model has named the next turn's model while this one was starting.
        if (stored := self._store.find(conversation.id)) and stored.model == conversation.model:
            self._store.update(conversation, model=turn.model or pinned)

    async def _prompt(self, turn: Turn, entry: ConfiguredAgent, seat: Seat, last_answered: bool) -> str:
        conversation, session = turn.conversation, seat.session
        if any(block["type"] == "image" for block in turn.attachments) and not session.takes_images:
            raise LocumError("bad_input", f"{entry.name} takes no images. Leave them out, or ask another agent.")
        fresh = not (session.prompted or session.resumed)
        # An agent may drop a prompt that it did not answer, so what precedes one is repeated until one is answered.
        briefed = last_answered and not fresh
        preface = [] if briefed else briefing.briefing(conversation, session.launch, entry.config.instructions)
        lost = conversation.session_id and (fresh or conversation.session_id != session.id)
        recap = self._recap(turn) if lost else []
        place = {"session_id": session.id, "session_cwd": str(session.cwd)}
        if not recap:
            self._store.update(conversation, **place)
        self._store.save(turn.number, turn.so_far())
        seat.caller.turn = turn
        try:
            text = briefing.compose(preface + recap, turn.prompt)
            reason = await session.prompt([{"type": "text", "text": text}, *turn.attachments], turn.answer)
            self._store.update(conversation, **place)
            return reason
        finally:
            seat.caller.turn = None
            self._take_notes(turn, seat)
            self._store.update(conversation, session_cost=session.cost)

    def _recap(self, turn: Turn) -> list[str]:
        exchanges = [self._store.exchange(number) for number, _ in self._store.turns(turn.conversation.id)]
        recap = briefing.recap([(prompt, answer) for prompt, answer in exchanges if answer])
        if recap:
            turn.outcome.notes.append("The agent could not resume its session, so it was given the history as text.")
        return recap

    def _take_notes(self, turn: Turn, seat: Seat) -> None:
        launch, notes = seat.order.launch, turn.outcome.notes
        if switched := seat.session.picker.notice_switch():
            notes.append(f"The agent switched from {turn.outcome.model} to {switched} during this turn.")
            turn.outcome.model = switched
        withheld = [group for group in launch.agent.selection or () if group not in (launch.kept or ())]
        if withheld:
            names = ", ".join(name for group in withheld for name in group.names)
            notes.append(f"Built-in tools withheld at access={seat.order.access}: {names}.")
        if strays := seat.session.workplace.misplaced_files():
            shelter = self._settings.state_dir / "strays" / turn.conversation.id / str(turn.number)
            files.make_private(shelter)
            for stray in strays:
                shutil.move(stray, shelter)
            names = ", ".join(stray.name for stray in strays[:20])
            notes.append(f"The agent wrote {names} in its private directory, not in the folder. See {shelter}.")
