"""What `locum ask` shows on standard error while its turns run."""

import codecs
import os
import sys
from contextlib import suppress

from locum.server.cli.output import err
from locum.server.control_codes import escape_controls
from locum.server.core.turn import Turn
from locum.server.store.records import Step
from locum.server.tools.replies import activity
from locum.server.tools.transcript import one_line, step_line

TAIL_CHARACTERS = 60


class TerminalWatcher:
    """Prints one line for each step of a turn, and shows the agent's text as it comes.

    Nobody gets the answer twice. On a terminal the text is part of the status line, and where both streams lead to
    one file or pipe, only the messages before the answer are shown, as steps.
    """

    def __init__(self, *, is_one_of_several: bool) -> None:
        self._names_agent = is_one_of_several
        is_seen_with_answer = sys.stderr.isatty() or os.path.sameopenfile(sys.stdout.fileno(), sys.stderr.fileno())
        self._streams_text = not (is_one_of_several or is_seen_with_answer)
        self._is_mid_line = False
        self._tail = ""
        # A character can be split over two chunks, as two halves of a surrogate pair.
        self._joiner = codecs.getincrementaldecoder("utf-16-le")("replace")

    def status(self, turn: Turn) -> str:
        if turn.ended.is_set():
            return f"{turn.conversation.agent}: {turn.outcome.status}"
        return f"{turn.conversation.agent}: {activity(turn.outcome, turn.progress)} {one_line(self._tail)}"

    def on_text(self, text: str) -> None:
        text = self._joiner.decode(text.encode("utf-16-le", "surrogatepass"))
        self._tail = (self._tail + text)[-TAIL_CHARACTERS:]
        if self._streams_text and text:
            self._is_mid_line = not text.endswith("\n")
            with suppress(OSError):  # The answer still has somewhere to go.
                print(escape_controls(text), end="", file=sys.stderr, flush=True)

    def on_step(self, turn: Turn, step: Step) -> None:
        self._tail = ""
        was_streamed = step.kind == "message" and self._streams_text and not turn.parent
        if step.is_running or was_streamed:
            return
        path = [each.conversation.agent for each in (*reversed(turn.ancestors), turn)]
        who = f"{' > '.join(path)}: " if self._names_agent or turn.parent else ""
        self.end_line()
        with suppress(OSError):
            err(f"* {who}{step_line(step)}")

    def end_line(self) -> None:
        if self._is_mid_line:
            self._is_mid_line = False
            with suppress(OSError):
                err("")
