"""The MCP tasks extension: a client polls a long turn by itself, and wakes its model with the result."""

import secrets
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import mcp_types as types
from mcp import MCPError

from locum.bridge.errors import LocumError
from locum.server.core.caller import Caller
from locum.server.core.service import Service
from locum.server.core.turn import STOPPED_ON_REQUEST, Turn
from locum.server.store.records import ByteRange, Conversation
from locum.server.tools.next_calls import reader_of
from locum.server.tools.replies import describe_progress, render_turn
from locum.server.transport.results import sendable, to_mcp_result

EXTENSION = "io.modelcontextprotocol/tasks"
POLL_INTERVAL_MS = 1000
KEPT_AFTER_TURN_SECONDS = 3600


class TaskParams(types.RequestParams):
    """The parameters of tasks/get, tasks/cancel and tasks/update."""

    task_id: str


@dataclass
class McpTask:
    """A turn that a client follows as a task. It only names the turn, which it outlives by an hour or more."""

    conversation: Conversation
    turn_number: int
    owner: str
    """The id of the caller's identity."""
    is_cancelled: bool = False
    id: str = field(default_factory=lambda: secrets.token_urlsafe(18))
    created: float = field(default_factory=time.time)


class McpTasks:
    """The tasks of one endpoint. They end with the server, and get_answer then has their turns."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._lifetime = service.settings.turn_timeout + KEPT_AFTER_TURN_SECONDS
        self._tasks: dict[str, McpTask] = {}

    def create(self, caller: Caller, turn: Turn) -> dict[str, Any]:
        oldest = time.time() - self._lifetime
        self._tasks = {task.id: task for task in self._tasks.values() if task.created > oldest}
        task = McpTask(turn.conversation, turn.number, caller.identity.id)
        self._tasks[task.id] = task
        return self._working(task, turn) | {"resultType": "task"}

    async def get(self, caller: Caller, task_id: str) -> dict[str, Any]:
        task = self.find(caller, task_id)
        if turn := self._unfinished_turn(task):
            return self._working(task, turn)
        first_page = ByteRange(0, self._service.settings.page_bytes)
        try:
            turn_result = await self._service.result_of(task.conversation, task.turn_number, first_page)
        except LocumError as error:
            raise MCPError(types.INVALID_PARAMS, sendable(f"{error.cause} {error.advice}")) from error
        reply = render_turn(turn_result, reader_of(caller))
        outcome = turn_result.outcome
        ended = outcome.started + outcome.seconds
        if task.is_cancelled and outcome.status == "stopped":
            return self._state(task, "cancelled", message=reply.header[0], updated=ended)
        result = to_mcp_result(reply).model_dump(mode="json", by_alias=True, exclude_none=True)
        return self._state(task, "completed", message=reply.header[0], updated=ended) | {"result": result}

    def cancel(self, caller: Caller, task_id: str) -> None:
        task = self.find(caller, task_id)
        turn = self._unfinished_turn(task)
        if turn and turn.is_running:
            task.is_cancelled = True
            turn.stop(STOPPED_ON_REQUEST)

    def find(self, caller: Caller, task_id: str) -> McpTask:
        task = self._tasks.get(task_id)
        if not task or task.owner != caller.identity.id:
            raise MCPError(types.INVALID_PARAMS, "There is no such task. get_answer() lists your conversations.")
        return task

    def _unfinished_turn(self, task: McpTask) -> Turn | None:
        turn = self._service.local_turn(task.conversation.id)
        return turn if turn and turn.has_number(task.turn_number) and not turn.ended.is_set() else None

    def _working(self, task: McpTask, turn: Turn) -> dict[str, Any]:
        message = f"conversation {turn.conversation.id} with {describe_progress(turn)}"
        return self._state(task, "working", message=message, updated=time.time() - turn.progress.silence)

    def _state(self, task: McpTask, status: str, *, message: str, updated: float) -> dict[str, Any]:
        return {
            "taskId": task.id,
            "status": status,
            "statusMessage": sendable(message),
            "createdAt": _timestamp(task.created),
            "lastUpdatedAt": _timestamp(max(updated, task.created)),
            "ttlMs": int(self._lifetime * 1000),
            "pollIntervalMs": POLL_INTERVAL_MS,
        }


def _timestamp(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
