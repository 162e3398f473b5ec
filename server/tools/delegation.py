"""The tools with which a caller hands work to an agent. Each docstring is what the caller's model reads."""

from typing import Annotated

from pydantic import Field

from locum.bridge.access import Access
from locum.server.core.requests import AskRequest
from locum.server.tools.arguments import Arguments, Strings
from locum.server.tools.replies import Reply, render_turn
from locum.server.tools.tool import ToolCall, tool

Name = Annotated[str, Field(min_length=1, max_length=500)]
WaitSeconds = Annotated[float, Field(ge=0)]
Offset = Annotated[int, Field(ge=0, le=2**40)]


class AskAgent(Arguments):
    """The arguments of ask_agent."""

    prompt: str
    agent: Name | None = None
    model: Name | None = None
    effort: Name | None = None
    conversation: Name | None = Field(default=None, description="id to continue")
    cwd: str | None = Field(default=None, description="folder to share; default: the project")
    access: Access | None = Field(default=None, description="default read")
    files: Strings = Field(default=[], description="paths to attach")
    wait: WaitSeconds | None = Field(default=None, description="seconds; 0 returns at once")

    def to_request(self, *, wait_is_limit: bool = False) -> AskRequest:
        """For a command or a program, which cannot come back for the answer, `wait` limits the turn itself."""
        time_limit = self.wait if wait_is_limit else None
        return AskRequest(**self.model_dump(exclude={"wait"}), time_limit=time_limit)


@tool(AskAgent, needs_roots=True, starts_agents=True, open_world=True)
async def ask_agent(call: ToolCall, args: AskAgent) -> Reply:
    """Give a task or question to another coding agent.
    It sees only your prompt and the folder (files and git diff), not this chat.
    """
    turn = await call.service.start(call.caller, args.to_request())
    call.follow(turn)
    return render_turn(await call.service.wait_or_stop(turn, call.seconds_to_wait(args.wait), call.page_at(0)))


class GetAnswer(Arguments):
    """The arguments of get_answer."""

    conversation: Name
    offset: Offset = 0
    wait: WaitSeconds | None = None


@tool(GetAnswer, read_only=True)
async def get_answer(call: ToolCall, args: GetAnswer) -> Reply:
    """Wait for a running turn, or read on in a long answer."""
    conversation = await call.service.find(call.caller, args.conversation)
    call.follow(call.service.local_turn(conversation.id))
    result = await call.service.get_answer(conversation, call.seconds_to_wait(args.wait), call.page_at(args.offset))
    return render_turn(result)


class StopAgent(Arguments):
    """The arguments of stop_agent."""

    conversation: Name


@tool(StopAgent)
async def stop_agent(call: ToolCall, args: StopAgent) -> Reply:
    """Stop a running turn."""
    conversation = await call.service.find(call.caller, args.conversation)
    return render_turn(await call.service.stop(conversation, call.page_at(0)))


TOOLS = [ask_agent, get_answer, stop_agent]
