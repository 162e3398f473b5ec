"""One turn, from finding its agent to its end."""

import logging
from pathlib import Path

import anyio
from anyio.abc import TaskGroup

from locum.bridge.acp.answers.answer import Answer
from locum.bridge.acp.ending import TurnEnding
from locum.bridge.acp.messages import ImageBlock, TextBlock
from locum.bridge.acp.models import ModelSelector
from locum.bridge.acp.session import ResumeInfo, Session
from locum.bridge.agents.configured import ConfiguredAgent
from locum.bridge.agents.launch import Launch
from locum.bridge.agents.session_record import SessionRecord
from locum.bridge.errors import LocumError, disk_error, internal_error, ungrouped
from locum.server.changes.workspace import Workspace
from locum.server.core import first_command, prompt
from locum.server.core.briefing import briefing
from locum.server.core.misplaced_files import rescue_misplaced_files
from locum.server.core.pooled_session import PooledSession, SessionSpec
from locum.server.core.resources import Resources
from locum.server.core.sessions import Claim
from locum.server.core.turn import Turn
from locum.server.folder.observations import Observations
from locum.server.folder.paths import Folder
from locum.server.relay.offer import Offer

log = logging.getLogger(__name__)

MAX_CORRECTIONS = 2


class TurnRunner:
    """Runs one turn that has begun."""

    def __init__(self, turn: Turn, agent: ConfiguredAgent, resources: Resources) -> None:
        self._turn = turn
        self._agent = agent
        self._resources = resources
        self._offer = Offer()
        self._progress = turn.progress
        self._time_limit = turn.task.time_limit or resources.settings.turn_timeout

    async def run(self) -> None:
        """However this ends, the turn is finished."""
        turn = self._turn
        log.debug("turn %s of %s starts, with %s", turn.number, turn.conversation.id, self._agent.name)
        ending: TurnEnding | LocumError | None = None
        try:
            with ungrouped():
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(turn.sync_with_store)
                    with turn.scope, anyio.fail_after(self._time_limit):
                        ending = await self._converse(tasks)
                    tasks.cancel_scope.cancel()
        except LocumError as error:
            ending = error
        except TimeoutError:
            ending = self._timeout_error()
        except OSError as error:
            ending = disk_error(error)
        except Exception as error:
            log.exception("turn %s failed", turn.number)
            ending = internal_error(error)
        finally:
            await turn.finish(ending)
            log.debug("turn %s is %s. %s", turn.number, turn.outcome.status, turn.outcome.cause)

    def _timeout_error(self) -> LocumError:
        limit = "`wait`" if self._turn.task.time_limit else "`turn_timeout`"
        return LocumError(
            "timeout",
            cause=f"The turn passed {limit} ({self._time_limit:g} s) while {self._progress.doing}.",
            advice=f"Ask it to go on, or raise {limit}.",
            output=self._progress.stderr_tail,
        )

    async def _converse(self, tasks: TaskGroup) -> TurnEnding:
        """What is started in `tasks` is cancelled when the turn ends."""
        turn = self._turn
        grant = turn.task.grant
        conversation = turn.conversation
        sessions = self._resources.sessions
        # With no access, the prompt may still hold the project's code.
        project = grant.path or (Path(conversation.project) if conversation.project else None)
        spec = await sessions.spec_for(self._agent, grant, conversation.depth, self._progress, project=project)
        if grant.folder:
            try:
                await self._enter_folder(grant.folder, has_own_tools=spec.launch.folder is not None)
            except LocumError:
                turn.take_back_grant()
                raise
        await self._start_relayed_servers()
        spec = spec.with_relayed(self._offer.tools)
        async with sessions.use(spec, self._progress, self._claim()) as pooled:
            pooled.mark_seen(turn)
            self._note_how_it_was_launched(pooled.spec.launch)
            await self._choose_model_and_effort(pooled.session.selector)
            if turn.workspace and conversation.access == "shell":
                resources = self._resources
                tasks.start_soon(first_command.prepare, turn.workspace, resources.shell, resources.preparing)
            ending = await self._prompt(pooled)
        if spec.tools and not pooled.identity.connected.is_set():
            self._report_missing_tools(spec)
        return ending

    async def _start_relayed_servers(self) -> None:
        self._offer = await self._resources.relay.offer(self._agent.config.mcp_servers, self._progress)
        for note in self._offer.notes:
            self._turn.add_note(note)

    def _report_missing_tools(self, spec: SessionSpec) -> None:
        """An isolated agent has no other way to the folder, so whatever it answered was a guess."""
        if spec.grant.folder and spec.launch.agent.isolated:
            raise LocumError(
                "no_tools",
                cause=f"{self._agent.name} never got Locum's tools, so it answered without seeing the folder.",
                advice=f"Run `locum audit {self._agent.name}`. A proxy, or a policy of its account, may keep them out.",
                output=self._progress.stderr_tail,
            )
        self._turn.add_note("The agent never connected to this server, so it had no tools from it.")

    async def _enter_folder(self, folder: Folder, *, has_own_tools: bool) -> None:
        turn = self._turn
        draft = turn.task.grant.draft
        if draft and has_own_tools:
            raise LocumError(
                "not_allowed",
                cause=f"{self._agent.name} has tools of its own, which would reach the folder and not the draft.",
                advice="Ask an agent that is isolated and keeps no built-in tools.",
            )
        workspace = Workspace(
            folder,
            state_dir=self._resources.settings.state_dir,
            env=self._resources.env,
            conversation=turn.conversation.id,
            turn=turn.number,
            parent=turn.parent.workspace if turn.parent else None,
            draft=draft,
        )
        turn.work_in(workspace, Observations(has_own_tools=has_own_tools))
        if draft:
            self._progress.report("preparing its draft")
        await workspace.open()
        if turn.conversation.access == "shell":
            await self._resources.shell.require(workspace.folder)

    def _claim(self) -> Claim:
        conversation = self._turn.conversation
        resume = None
        if conversation.session_id and conversation.session_cwd:
            resume = ResumeInfo(conversation.session_id, Path(conversation.session_cwd), conversation.session_cost)
        previous = self._turn.previous
        return Claim(conversation.id, resume, previous.number if previous else None)

    async def _choose_model_and_effort(self, selector: ModelSelector) -> None:
        turn = self._turn
        task = turn.task
        self._progress.report("choosing its model")
        await selector.choose_model(task.model)
        turn.set_model(selector.model, confirmed=selector.is_confirmed)

        effort = task.effort or turn.conversation.effort or self._agent.config.effort
        if effort and (task.effort or selector.efforts.values):
            await selector.choose_effort(effort)
        elif effort:
            turn.add_note(f"This model has no efforts, so {effort!r} was not applied.")
        elif forced := selector.forced_effort:
            turn.add_note(f"This agent cannot leave the effort unset here, and uses {forced!r}. `effort` sets another.")

        model = task.model
        # A default that the agent confirms is pinned too, or a resumed session would follow a changed config.
        if not model and selector.is_confirmed and selector.model in selector.models.values:
            model = selector.model
        turn.update_conversation(model=model, effort=task.effort or turn.conversation.effort)

    async def _prompt(self, pooled: PooledSession) -> TurnEnding:
        turn = self._turn
        session = pooled.session
        if not session.takes_images and any(isinstance(block, ImageBlock) for block in turn.task.attachments):
            advice = "Leave them out, or ask another agent."
            raise LocumError("bad_input", f"{self._agent.name} takes no images.", advice)

        preface = await briefing(turn, session, self._agent.config, self._resources) + self._offer.warnings
        if history := await self._lost_history(session):
            preface.append(history.text)
            turn.add_note(history.note)
        else:
            # A session that needs the history becomes the conversation's only once it has taken it.
            self._adopt(session)
        await turn.save(SessionRecord(turn.conversation.agent, session.id, session.directory.path))

        text = prompt.compose(preface, turn.task.prompt)
        if turn.task.schema:
            text += f"\n\n{turn.task.schema.instruction}"
        answer = turn.next_answer()
        try:
            with pooled.serving(turn):
                ending = await session.prompt([TextBlock(text), *turn.task.attachments], answer)
                self._adopt(session)
                return await self._enforce_schema(session, answer, ending)
        finally:
            turn.update_conversation(session_cost=session.cost)
            self._note_model_switch(session.selector)
            self._note_withheld_tools(session)
            rescue_misplaced_files(turn, session, self._resources.settings.state_dir)

    async def _enforce_schema(self, session: Session, answer: Answer, ending: TurnEnding) -> TurnEnding:
        """Send an answer that does not fit the caller's schema back to the agent."""
        turn = self._turn
        schema = turn.task.schema
        corrections = 0
        while schema and ending.status == "done":
            found = await schema.check(turn.steps.last_message, answer.final_text)
            if isinstance(found, str):
                turn.accept_json(found)
                break
            if corrections == MAX_CORRECTIONS:
                cause = f"{self._agent.name}'s answer still does not fit `schema`: {found.faults}."
                raise LocumError("invalid_answer", cause, "Simplify the schema, or choose another model.")
            corrections += 1
            turn.steps.add("note", f"The answer was sent back: {found.faults}.")
            answer = turn.next_answer()
            ending = await session.prompt([TextBlock(schema.correction(found))], answer)
        return ending

    async def _lost_history(self, session: Session) -> prompt.History | None:
        conversation = self._turn.conversation
        is_resumed = session.has_history and conversation.session_id in (session.id, session.copy_of)
        if not conversation.session_id or is_resumed:
            return None
        return prompt.history(await self._resources.store.exchanges(conversation.id))

    def _adopt(self, session: Session) -> None:
        self._turn.update_conversation(session_id=session.id, session_cwd=str(session.directory.path))

    def _note_how_it_was_launched(self, launch: Launch) -> None:
        if launch.agent.note:
            self._turn.add_note(launch.agent.note)
        if launch.project and launch.project.left_out:
            self._turn.add_note(launch.project.left_out)

    def _note_model_switch(self, selector: ModelSelector) -> None:
        turn = self._turn
        if switched := selector.detect_switch():
            turn.add_note(f"The agent switched from {turn.outcome.model} to {switched} during this turn.")
            turn.set_model(switched, confirmed=True)

    def _note_withheld_tools(self, session: Session) -> None:
        launch = session.launch
        withheld = [group for group in launch.agent.selection or () if group not in (launch.kept or ())]
        if withheld:
            names = ", ".join(name for group in withheld for name in group.names)
            self._turn.add_note(f"Built-in tools withheld at access={self._turn.conversation.access}: {names}.")
