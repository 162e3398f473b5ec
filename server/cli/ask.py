"""`locum ask`."""

import codecs
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from locum.bridge.access import Access
from locum.server.cli.output import AsJson, escape_controls, exit_code, live_status, say_json, tell

if TYPE_CHECKING:
    from locum.server.core.caller import Caller
    from locum.server.core.service import Service
    from locum.server.core.turn import Turn
    from locum.server.tools.registry import AskAgent

INTERRUPTED = 130


def ask(
    prompt: Annotated[str, typer.Argument(help="What to ask; - reads standard input.")],
    agent: Annotated[str | None, typer.Option("--agent", "-a")] = None,
    model: Annotated[str | None, typer.Option("--model", "-m")] = None,
    effort: str | None = None,
    conversation: Annotated[str | None, typer.Option("--conversation", "-c", help="The id to continue.")] = None,
    cwd: Annotated[
        Path | None,
        typer.Option(
            exists=True,
            file_okay=False,
            resolve_path=True,
            help="The folder to share; by default the first root, or this one.",
        ),
    ] = None,
    access: Annotated[Access | None, typer.Option(help="What the agent may do there; by default read.")] = None,
    files: Annotated[
        list[str] | None, typer.Option("--files", "--file", "-f", help="Attach a file. Repeatable.")
    ] = None,
    wait: Annotated[float | None, typer.Option(help="Stop the turn after this many seconds.")] = None,
    as_json: AsJson = False,
) -> None:
    """Ask an agent. The answer goes to standard output, all else to standard error."""
    import anyio

    from locum.server import api as app
    from locum.server.core.caller import Caller, as_roots, default_roots
    from locum.server.core.service import MAX_PROMPT_CHARACTERS
    from locum.server.settings import load_settings
    from locum.server.tools import replies
    from locum.server.tools.paging import Page
    from locum.server.tools.registry import AskAgent

    raw = sys.stdin.buffer.read(4 * MAX_PROMPT_CHARACTERS + 4) if prompt == "-" else prompt.encode(errors="replace")
    arguments = {"agent": agent, "model": model, "effort": effort, "conversation": conversation, "access": access}
    given = AskAgent.read(
        arguments
        | {"prompt": raw.decode("utf-8-sig", "replace"), "cwd": cwd and str(cwd), "files": files, "wait": wait}
    )
    settings = load_settings(allow=access, turn_timeout=wait or None)

    async def run() -> "Turn":
        caller = Caller(as_roots([*default_roots(settings), *([cwd] if cwd else [])], settings), settings.allow)
        async with app.for_command(settings, app.users_roster(settings)) as live:
            return await _follow(live, caller, given, streaming=not as_json)

    turn = anyio.run(run)
    reply = replies.of_turn(turn.conversation, turn.outcome, Page())
    if as_json:
        say_json(reply.facts | {"answer": turn.text.decode(), "header": reply.head})
    else:
        print(end="\n" if turn.text and not turn.text.endswith(b"\n") else "", flush=True)
        tell(reply.head)
    raise typer.Exit(INTERRUPTED if turn.outcome.status == "stopped" else exit_code(turn.outcome.error))


async def _follow(live: "Service", caller: "Caller", given: "AskAgent", *, streaming: bool) -> "Turn":
    """Run the turn to its end. Ctrl-C stops it, and what it had said is kept."""
    import signal

    import anyio

    from locum.server.tools.replies import doing

    async def stop_on_interrupt() -> None:
        async for _ in interrupts:
            turn.stop("It was interrupted.")

    with anyio.open_signal_receiver(signal.SIGINT) as interrupts:
        turn = await live.ask(caller, given)
        with live_status(lambda: f"{turn.conversation.agent}: {doing(turn.outcome, turn.answer.progress)}") as hush:
            turn.answer.on_text = _printer(turn, hush) if streaming else None
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(stop_on_interrupt)
                await turn.ended.wait()
                tasks.cancel_scope.cancel()
    return turn


def _printer(turn: "Turn", hush: Callable[[], None]) -> Callable[[str], None]:
    # A character can be split over two chunks, as two halves of a surrogate pair.
    joiner = codecs.getincrementaldecoder("utf-16-le")("replace")

    def show(chunk: str) -> None:
        text = joiner.decode(chunk.encode("utf-16-le", "surrogatepass"))
        hush()
        try:
            print(escape_controls(text) if sys.stdout.isatty() else text, end="", flush=True)
        except OSError:
            turn.stop("Standard output was closed.")

    return show
