"""`locum ask`."""

import codecs
import sys
from pathlib import Path
from typing import Annotated

import anyio
import typer

from locum.bridge.access import Access
from locum.server.api import users_agents
from locum.server.cli.output import AsJson, err, exit_code, live_status, out_json
from locum.server.control_codes import escape_controls
from locum.server.core.caller import Caller, as_roots, default_roots
from locum.server.core.requests import MAX_PROMPT_CHARACTERS, AskRequest, TurnResult
from locum.server.core.service import FOREVER, WHOLE_ANSWER
from locum.server.runtime import open_service
from locum.server.settings import Settings, load_settings
from locum.server.tools.delegation import AskAgent
from locum.server.tools.replies import doing, render_header

EXIT_STOPPED = 130
MAX_BYTES_IN_A_CHARACTER = 4


def ask(
    prompt: Annotated[str, typer.Argument(help="What to ask; - reads standard input.")],
    agent: Annotated[str | None, typer.Option("--agent", "-a", help="The agent to ask.")] = None,
    model: Annotated[str | None, typer.Option("--model", "-m", help="One of the agent's models.")] = None,
    effort: Annotated[str | None, typer.Option(help="One of the model's efforts.")] = None,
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
    args = {
        "prompt": _read_prompt(prompt),
        "agent": agent,
        "model": model,
        "effort": effort,
        "conversation": conversation,
        "cwd": str(cwd) if cwd else None,
        "access": access,
        "files": files,
        "wait": wait,
    }
    request = AskAgent.read(args).to_request(wait_is_limit=True)
    result = anyio.run(_ask, load_settings(allow=access), request, not as_json)
    reply = render_header(result)
    answer = result.answer.data.decode()
    if as_json:
        out_json(reply.meta | {"answer": answer, "header": reply.head})
    else:
        if answer and not answer.endswith("\n"):
            print(flush=True)
        err(reply.head)
    raise typer.Exit(EXIT_STOPPED if result.outcome.status == "stopped" else exit_code(result.outcome.error))


def _read_prompt(prompt: str) -> str:
    if prompt == "-":
        raw = sys.stdin.buffer.read(MAX_BYTES_IN_A_CHARACTER * (MAX_PROMPT_CHARACTERS + 1))
    else:
        raw = prompt.encode(errors="replace")
    return raw.decode("utf-8-sig", "replace")


async def _ask(settings: Settings, request: AskRequest, streaming: bool) -> TurnResult:
    """Run the turn to its end. A signal stops it, and what it had said is kept."""
    roots = default_roots(settings) + ([Path(request.cwd)] if request.cwd else [])
    caller = Caller(as_roots(roots, settings), settings.allow)
    # A character can be split over two chunks, as two halves of a surrogate pair.
    joiner = codecs.getincrementaldecoder("utf-16-le")("replace")

    def show(chunk: str) -> None:
        text = joiner.decode(chunk.encode("utf-16-le", "surrogatepass"))
        end_status()
        try:
            print(escape_controls(text) if sys.stdout.isatty() else text, end="", flush=True)
        except OSError:
            turn.stop("Standard output was closed.")

    async with open_service(settings, users_agents(settings), after_signal=lambda _: None) as service:
        turn = await service.start(caller, request, on_text=show if streaming else None)
        with live_status(
            lambda: f"{turn.conversation.agent}: {doing(turn.outcome, turn.answer.progress)}"
        ) as end_status:
            return await service.wait(turn, FOREVER, WHOLE_ANSWER)
