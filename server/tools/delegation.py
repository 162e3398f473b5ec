"""The tools with which a caller hands work to an agent. Each docstring is what the caller's model reads."""

import json
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from locum.bridge.access import Access
from locum.bridge.errors import LocumError
from locum.server.core import lookup
from locum.server.core.requests import AskRequest
from locum.server.tools.arguments import Arguments, Name, Strings
from locum.server.tools.history import render_conversations, render_diff, render_steps
from locum.server.tools.replies import Reply, render_turn
from locum.server.tools.tool import ToolCall, tool

WaitSeconds = Annotated[float, Field(ge=0)]
Offset = Annotated[int, Field(ge=0, le=2**40)]


def _as_json_text(value: Any) -> Any:
    """A model may send a schema as the object that it is."""
    return json.dumps(value) if isinstance(value, dict) else value


JsonText = Annotated[str, BeforeValidator(_as_json_text)]


class AskAgent(Arguments):
    """The arguments of ask_agent."""

    prompt: str
    agent: Name | None = None
    model: Name | None = None
    effort: Name | None = None
    conversation: Name | None = Field(default=None, description="id to continue")
    cwd: str | None = Field(default=None, description="folder to share (default: the project), or a draft's id")
    access: Access | None = Field(default=None, description="default read")
    draft: bool = Field(default=False, description="edit a private copy, to apply later")
    files: Strings = Field(default=[], description="paths to attach")
    # Pydantic keeps the name `schema` for itself.
    schema_: JsonText | None = Field(default=None, alias="schema", description="JSON Schema for the answer")
    wait: WaitSeconds | None = Field(default=None, description="seconds; 0 returns at once")

    def to_request(self, *, wait_is_limit: bool = False) -> AskRequest:
        """For a command or a program, which cannot come back for the answer, `wait` limits the turn itself."""
        time_limit = self.wait if wait_is_limit else None
        return AskRequest(**self.model_dump(by_alias=True, exclude={"wait"}), time_limit=time_limit)


@tool(AskAgent, needs_roots=True, starts_agents=True, open_world=True)
async def ask_agent(call: ToolCall, args: AskAgent) -> Reply:
    """Give a task to another coding agent.
    It sees only your prompt and the folder (with git), not this chat.
    """
    turn = await call.service.start(call.caller, args.to_request())
    call.follow(turn)
    seconds = call.seconds_to_wait(args.wait)
    result = await call.service.wait_or_stop(turn, seconds, call.page_at(0))
    if seconds > 0 and result.outcome.status == "running":
        call.outlasted_by = turn
    return render_turn(result, call.reader)


class GetAnswer(Arguments):
    """The arguments of get_answer."""

    conversation: Name | None = None
    show: Literal["answer", "steps", "diff"] = "answer"
    offset: Offset = 0
    wait: WaitSeconds | None = None


@tool(GetAnswer, needs_roots=True, read_only=True)
async def get_answer(call: ToolCall, args: GetAnswer) -> Reply:
    """Wait for a turn, or read on in its answer. With no conversation, list the latest."""
    service = call.service
    if not args.conversation:
        if args.show != "answer":
            raise LocumError("bad_input", f"show={args.show} needs a conversation.", 'Give its id, or "last".')
        trees = await lookup.recent(service.store, call.caller)
        return render_conversations(trees, await service.changes.unapplied_among(trees))
    if args.show == "diff":
        conversation = await service.changes.find(call.caller, args.conversation)
        patch = await service.changes.diff(call.caller, conversation)
        status = (await service.store.last_turn(conversation.id)).outcome.status
        return render_diff(conversation, patch, status, call.page_at(args.offset))
    conversation = await service.find(call.caller, args.conversation)
    if args.show == "steps":
        exchanges = await service.exchanges(conversation)
        return render_steps(conversation, exchanges, call.page_at(args.offset))
    call.follow(call.service.local_turn(conversation.id))
    result = await call.service.get_answer(conversation, call.seconds_to_wait(args.wait), call.page_at(args.offset))
    return render_turn(result, call.reader)


class StopAgent(Arguments):
    """The arguments of stop_agent."""

    conversation: Name


@tool(StopAgent, needs_roots=True)
async def stop_agent(call: ToolCall, args: StopAgent) -> Reply:
    """Stop a running turn."""
    conversation = await call.service.find(call.caller, args.conversation)
    return render_turn(await call.service.stop(conversation, call.page_at(0)), call.reader)


TOOLS = [ask_agent, get_answer, stop_agent]
