"""What a tool is: one declaration, from which its listing, its checks and its dispatch all follow."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from locum.bridge.access import Access
from locum.bridge.progress import Progress
from locum.server.core.caller import Caller
from locum.server.core.service import Service
from locum.server.core.turn import Turn
from locum.server.store.records import ByteRange
from locum.server.tools import replies
from locum.server.tools.arguments import Arguments
from locum.server.tools.context import FolderContext
from locum.server.tools.next_calls import Reader, reader_of
from locum.server.tools.replies import Reply

ArgumentsT = TypeVar("ArgumentsT", bound=Arguments)


@dataclass
class ToolCall:
    """One call to a tool, while it runs."""

    service: Service
    caller: Caller
    progress: Progress = field(default_factory=lambda: Progress("working"))
    outlasted_by: Turn | None = None
    """The turn that this call started and waited for in vain. A client may be able to follow it as a task."""
    _awaited: Turn | None = None

    @property
    def reader(self) -> Reader:
        return reader_of(self.caller)

    def follow(self, turn: Turn | None) -> None:
        """From now on, the call's progress is that of `turn`."""
        self._awaited = turn

    def doing(self) -> str:
        return replies.describe_progress(self._awaited) if self._awaited else self.progress.doing

    def folder_context(self) -> FolderContext:
        turn = self.caller.turn
        assert turn and turn.workspace
        return FolderContext(
            conversation=turn.conversation.id,
            workspace=turn.workspace,
            observations=turn.observations,
            shell=self.service.shell,
            env=self.service.registry.env,
            max_seconds=self.caller.max_wait,
        )

    def seconds_to_wait(self, asked: float | None) -> float:
        return min(self.service.settings.wait if asked is None else asked, self.caller.max_wait)

    def page_at(self, offset: int) -> ByteRange:
        return ByteRange(offset, self.service.settings.page_bytes)


@dataclass(frozen=True)
class Tool:
    """A tool. Its name is its function's, and its description is that function's docstring."""

    name: str
    description: str
    arguments: type[Arguments]
    function: Callable[[Any, Any], Awaitable[Reply]]
    """Takes the call, or for a folder tool only the call's FolderContext, and then the arguments."""
    access: Access | None = None
    """The access that a folder tool needs. A tool with none is for delegating."""
    needs_repository: bool = False
    needs_roots: bool = False
    """The client is asked for its roots before the call."""
    starts_agents: bool = False
    """The tool can do whatever an agent can, so its hints depend on the caller and on the agents."""
    changes_users_folder: bool = False
    """Only a top-level caller that may edit is offered the tool."""
    read_only: bool = False
    destructive: bool = False
    open_world: bool = False

    async def run(self, call: ToolCall, args: dict[str, Any]) -> Reply:
        return await self.function(call.folder_context() if self.access else call, self.arguments.read(args))


def tool(arguments: type[ArgumentsT], **traits: Any) -> Callable[[Callable[[Any, ArgumentsT], Awaitable[Reply]]], Tool]:
    """Declare a tool. `traits` are fields of `Tool`."""

    def declare(function: Callable[[Any, ArgumentsT], Awaitable[Reply]]) -> Tool:
        description = " ".join((inspect.getdoc(function) or "").split())
        return Tool(name=function.__name__, description=description, arguments=arguments, function=function, **traits)

    return declare
