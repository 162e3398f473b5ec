"""One turn, from finding its agent to its end."""

import logging
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import anyio

from locum.bridge.acp.messages import ImageBlock, TextBlock
from locum.bridge.acp.models import ModelSelector
from locum.bridge.acp.session import ResumeInfo, Session, TurnEnding
from locum.bridge.agents.registry import ConfiguredAgent
from locum.bridge.errors import LocumError, disk_error, internal_error
from locum.bridge.system import files
from locum.server.changes.workspace import Workspace
from locum.server.core import prompt
from locum.server.core.caller import Grant
from locum.server.core.sessions import Claim, PooledSession, SessionPool
from locum.server.core.turn import Turn
from locum.server.folder.observations import Observations
from locum.server.folder.overview import overview
from locum.server.folder.paths import Folder
from locum.server.sandbox.shell import Shell
from locum.server.settings import Settings
from locum.server.store.database import Store

log = logging.getLogger(__name__)

MAX_FILES_NAMED = 20


def misplaced_files_dir(state_dir: Path, conversation_id: str) -> Path:
    """Where files go that an agent wrote in its private directory, mistaking it for the folder."""
    return state_dir / "strays" / conversation_id


@dataclass(frozen=True)
class Resources:
    """What all the turns of one server share."""

    settings: Settings
    env: Mapping[str, str]
    store: Store
    sessions: SessionPool
    shell: Shell


class TurnRunner:
    """Runs one turn that has begun."""

    def __init__(self, turn: Turn, agent: ConfiguredAgent, resources: Resources) -> None:
        self._turn = turn
        self._agent = agent
        self._settings = resources.settings
        self._env = resources.env
        self._store = resources.store
        self._sessions = resources.sessions
        self._shell = resources.shell
        self._progress = turn.answer.progress

    async def run(self) -> None:
        """However this ends, the turn is finished."""
        turn = self._turn
        log.debug("turn %s of %s starts, with %s", turn.number, turn.conversation.id, self._agent.name)
        ending: TurnEnding | LocumError | None = None
        try:
            with turn.scope, anyio.fail_after(turn.task.time_limit):
                ending = await self._converse()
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
        return LocumError(
            "timeout",
            cause=f"The turn passed `turn_timeout` ({self._turn.task.time_limit:g} s) while {self._progress.doing}.",
            advice="Ask it to go on, or raise the setting.",
            output=self._progress.stderr_tail,
        )

    async def _converse(self) -> TurnEnding:
        turn = self._turn
        grant = Grant(turn.task.folder, turn.conversation.access)
        spec = await self._sessions.spec_for(self._agent, grant, turn.conversation.depth, self._progress)
        if grant.folder:
            await self._enter_folder(grant.folder, has_own_tools=spec.launch.folder is not None)
        async with self._sessions.use(spec, self._progress, self._claim()) as pooled:
            pooled.mark_seen(turn)
            await self._choose_model_and_effort(pooled.session.selector)
            ending = await self._prompt(pooled)
        if spec.tools and not pooled.identity.connected.is_set():
            turn.add_note("The agent never connected to this server, so it had no tools from it.")
        return ending

    async def _enter_folder(self, folder: Folder, *, has_own_tools: bool) -> None:
        turn = self._turn
        workspace = Workspace(
            folder,
            state_dir=self._settings.state_dir,
            env=self._env,
            conversation=turn.conversation.id,
            turn=turn.number,
            parent=turn.parent.workspace if turn.parent else None,
        )
        turn.work_in(workspace, Observations(has_own_tools=has_own_tools))
        if turn.conversation.access == "shell":
            await self._shell.require(workspace.folder)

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

        preface = await self._introduction(session)
        if history := await self._lost_history(session):
            preface.append(history)
            turn.add_note("The agent could not resume its session, so it was given the history as text.")
        else:
            # A session that needs the history becomes the conversation's only once it has taken it.
            self._adopt(session)
        await turn.save()

        blocks = [TextBlock(prompt.compose(preface, turn.task.prompt)), *turn.task.attachments]
        try:
            with pooled.serving(turn):
                ending = await session.prompt(blocks, turn.answer)
            self._adopt(session)
            return ending
        finally:
            turn.update_conversation(session_cost=session.cost)
            self._note_model_switch(session.selector)
            self._note_withheld_tools(session)
            self._move_misplaced_files(session)

    async def _introduction(self, session: Session) -> list[str]:
        # An agent may drop a prompt that it did not answer, so the introduction is repeated until one is answered.
        previous = self._turn.previous
        if session.has_history and previous and previous.outcome.status == "done":
            return []
        config = self._agent.config
        conversation = self._turn.conversation
        paragraphs = prompt.introduction(conversation, session.launch, config.instructions)
        if workspace := self._turn.workspace:
            instructions = config.project_instructions or self._settings.project_instructions
            paragraphs += await overview(workspace.folder, self._env, instructions)
            if conversation.access == "shell":
                paragraphs.append(self._shell.describe(workspace.folder))
        return [paragraph for paragraph in paragraphs if paragraph]

    async def _lost_history(self, session: Session) -> str | None:
        conversation = self._turn.conversation
        is_resumed = session.has_history and conversation.session_id in (session.id, session.copy_of)
        if not conversation.session_id or is_resumed:
            return None
        return prompt.history(await self._store.exchanges(conversation.id))

    def _adopt(self, session: Session) -> None:
        self._turn.update_conversation(session_id=session.id, session_cwd=str(session.directory.path))

    def _note_model_switch(self, selector: ModelSelector) -> None:
        turn = self._turn
        if switched := selector.notice_switch():
            turn.add_note(f"The agent switched from {turn.outcome.model} to {switched} during this turn.")
            turn.set_model(switched, confirmed=True)

    def _note_withheld_tools(self, session: Session) -> None:
        launch = session.launch
        withheld = [group for group in launch.agent.selection or () if group not in (launch.kept or ())]
        if withheld:
            names = ", ".join(name for group in withheld for name in group.names)
            self._turn.add_note(f"Built-in tools withheld at access={self._turn.conversation.access}: {names}.")

    def _move_misplaced_files(self, session: Session) -> None:
        turn = self._turn
        misplaced = session.directory.misplaced_files()
        if not misplaced:
            return
        target = misplaced_files_dir(self._settings.state_dir, turn.conversation.id) / str(turn.number)
        files.make_private(target)
        for path in misplaced:
            shutil.move(path, target)
        names = ", ".join(path.name for path in misplaced[:MAX_FILES_NAMED])
        turn.add_note(f"The agent wrote {names} in its private directory, not in the folder. See {target}.")
