"""A prompt that has been sent: waiting for its result, or cancelling it."""

from collections.abc import Sequence

import anyio

from locum.bridge.acp.answers.reader import AnswerReader
from locum.bridge.acp.jsonrpc import RpcError
from locum.bridge.acp.messages import ContentBlock, PromptResult
from locum.bridge.acp.pool import PooledProcess
from locum.bridge.progress import Progress
from locum.bridge.usage import Usage

CANCEL_GRACE_SECONDS = 1.5
TERMINATION_SECONDS = 3
MAX_QUIET_PERIODS = 20
LOG_POLL_SECONDS = 0.5
LATE_RECORD_SECONDS = 3
LATE_RECORD_POLL_SECONDS = 0.005


class PendingPrompt:
    """One `session/prompt` request, which is sent when this is made."""

    def __init__(self, process: PooledProcess, session_id: str, blocks: Sequence[ContentBlock]) -> None:
        self._process = process
        self._connection = process.connection
        self._session_id = session_id
        params = {"sessionId": session_id, "prompt": [block.to_wire() for block in blocks]}
        self._request = self._connection.rpc.request("session/prompt", params)
        self._connection.stderr.mark_prompted()

    @property
    def usage(self) -> Usage | None:
        """What the agent reported with its result, which it may do after a cancel too."""
        return PromptResult.parse(self._request.result or {}).usage

    async def wait(self, reader: AnswerReader, *, has_records: bool) -> PromptResult:
        """If this is cancelled, so is the prompt."""
        try:
            while has_records and not self._request.answered.is_set():
                with anyio.move_on_after(LOG_POLL_SECONDS):
                    await self._request.answered.wait()
                reader.read_logs()
            result = await self._request.wait()
        except RpcError as error:
            if reader.apply_sign({"error": error.error}) and reader.cut_by:
                return PromptResult(reader.cut_by, usage=None)
            raise self._connection.errors.in_turn(error.error) from error
        except BaseException:
            await self._cancel()
            reader.release_held_text()
            raise
        else:
            reader.apply_sign({"result": result})
            parsed = PromptResult.parse(result)
            if has_records and parsed.stop_reason == "end_turn":
                await _wait_for_late_record(reader)
            if parsed.stop_reason == "cancelled" and not reader.is_too_long:
                # Nobody asked for this. An agent that is being terminated may cancel its turns before it exits.
                await self._connection.require_alive_for(TERMINATION_SECONDS)
            return parsed
        finally:
            await self._drain_updates(reader.answer.progress)

    async def _cancel(self) -> None:
        answered = self._request.answered
        if answered.is_set():
            return
        self._connection.rpc.notify("session/cancel", {"sessionId": self._session_id})
        with anyio.move_on_after(CANCEL_GRACE_SECONDS, shield=True):
            await answered.wait()
        if not answered.is_set():
            self._process.mark_stuck("ignored a cancel")

    async def _drain_updates(self, progress: Progress) -> None:
        """Text that comes after the end of a turn belongs to it, however it ended, and never to the next."""
        quiet = self._connection.launch.agent.style.acp.quiet
        if not quiet:
            return
        with anyio.move_on_after(MAX_QUIET_PERIODS * quiet, shield=True):
            await anyio.sleep(quiet)
            while progress.silence < quiet:
                await anyio.sleep(quiet)


async def _wait_for_late_record(reader: AnswerReader) -> None:
    with anyio.move_on_after(LATE_RECORD_SECONDS):
        while reader.awaits_end:
            await anyio.sleep(LATE_RECORD_POLL_SECONDS)
            reader.read_logs()
