"""`locum ask`."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import anyio
import typer

from locum.bridge.access import Access, covers
from locum.bridge.errors import LocumError
from locum.server.api import users_agents
from locum.server.cli.conversations import with_folder_of
from locum.server.cli.output import AsJson, err, exit_code, live_status, out_json, out_verbatim
from locum.server.cli.piped_input import read_prompt
from locum.server.cli.watching import TerminalWatcher
from locum.server.core import lookup
from locum.server.core.caller import Caller, as_roots, default_roots
from locum.server.core.requests import AskRequest, TurnResult
from locum.server.core.service import FOREVER, WHOLE_ANSWER, Service
from locum.server.runtime import open_service
from locum.server.settings import Settings, load_settings
from locum.server.store.records import Conversation
from locum.server.tools.delegation import AskAgent
from locum.server.tools.replies import render_header

EXIT_STOPPED = 130


def ask(
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="WORDS", help="What to ask. Piped input is added; the word - waits for it."),
    ] = None,
    agents: Annotated[
        list[str] | None,
        typer.Option("--agent", "-a", metavar="NAME", help="The agent to ask. Repeat it to ask several at once."),
    ] = None,
    model: Annotated[str | None, typer.Option("--model", "-m", metavar="ID", help="One of the agent's models.")] = None,
    effort: Annotated[str | None, typer.Option(metavar="LEVEL", help="One of the model's efforts.")] = None,
    conversation: Annotated[
        str | None,
        typer.Option("--conversation", "-c", metavar="ID", help="The conversation to continue: its id, or `last`."),
    ] = None,
    cwd: Annotated[
        str | None,
        typer.Option(
            metavar="FOLDER", help="The folder to share, by default the first root or this one; or a draft's id."
        ),
    ] = None,
    access: Annotated[Access | None, typer.Option(help="What the agent may do there; by default read.")] = None,
    draft: Annotated[
        bool, typer.Option("--draft", help="Let the agent edit a private copy, which `locum apply` merges.")
    ] = False,
    files: Annotated[
        list[str] | None, typer.Option("--files", "--file", "-f", metavar="FILE", help="Attach a file. Repeatable.")
    ] = None,
    schema: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="A JSON Schema file that the answer must fit.")
    ] = None,
    wait: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Stop the turn after this many seconds.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Ask an agent. The answer goes to standard output, and all else to standard error.

    \b
    Examples:
      locum ask -a codex review my changes
      git diff | locum ask -a claude -a codex is this safe to merge
      locum ask -a claude -a codex --draft fix the failing test
      locum ask -c last and the edge cases
    """
    args = {
        "prompt": read_prompt(words or []),
        "model": model,
        "effort": effort,
        "conversation": conversation,
        "cwd": _folder_or_draft(cwd) if cwd else None,
        "access": access,
        "draft": draft,
        "files": files,
        "schema": _read_schema(schema) if schema else None,
        "wait": wait,
    }
    request = AskAgent.read(args).to_request(wait_is_limit=True)
    requests = [replace(request, agent=agent) for agent in agents] if agents else [request]
    if len(requests) > 1:
        _check_can_share(request)
    # A draft reads the folder, whatever --access says.
    allow = "edit" if draft and access == "none" else access
    results = anyio.run(_ask_all, load_settings(allow=allow), requests)
    if as_json:
        documents = [_to_document(result) for result in results]
        out_json(documents if len(results) > 1 else documents[0])
    else:
        for result in results:
            _show(result, is_one_of_several=len(results) > 1)
    raise typer.Exit(max(_exit_code(result, request) for result in results))


def _folder_or_draft(cwd: str) -> str:
    if os.path.isdir(cwd):
        return os.path.realpath(cwd)
    if not lookup.can_be_name(cwd):
        raise LocumError("bad_input", f"--cwd {cwd} is not a folder.", "Name one that exists, or the id of a draft.")
    return cwd


def _read_schema(path: Path) -> str:
    text = path.read_text("utf-8-sig", errors="replace")
    if not text.strip():
        raise LocumError("bad_input", f"The schema file {path} is empty.", "Put a JSON Schema in it.")
    return text


def _check_can_share(request: AskRequest) -> None:
    if request.conversation:
        raise LocumError("bad_input", "A conversation is with one agent.", "Leave out -c, or all -a but one.")
    if request.access in ("edit", "shell") and not request.draft:
        cause = "Several agents that change one folder would overwrite each other's work."
        raise LocumError("bad_input", cause, "Add --draft, so that each works on its own copy.")


async def _ask_all(settings: Settings, requests: list[AskRequest]) -> list[TurnResult]:
    """Run the turns to their ends. A signal stops them, and what they had said is kept."""
    first = requests[0]
    roots = list(default_roots(settings))
    if first.cwd and os.path.isabs(first.cwd):
        roots.append(Path(first.cwd))
    caller = Caller(as_roots(roots, settings), settings.allow, is_at_terminal=True)
    async with open_service(settings, users_agents(settings), after_signal=lambda _: None) as service:
        if first.cwd and not os.path.isabs(first.cwd):
            caller = await _with_folder_of_draft(service, caller, first.cwd)
        if first.conversation:
            _check_flags_are_repeated(await service.find(caller, first.conversation), first, caller)
        if len(requests) > 1:
            # A misspelt name must not cost the others a turn.
            for request in requests:
                service.resolve_agent(caller, request.agent)
        return await _run_turns(service, caller, requests)


async def _with_folder_of_draft(service: Service, caller: Caller, name: str) -> Caller:
    """--cwd is trusted, also where it names a draft of another folder than this one."""
    conversation = await service.find(caller, name)
    if conversation.draft:
        conversation = await lookup.owner_of_draft(service.store, conversation.draft)
    return with_folder_of(conversation, caller, service.settings)


def _check_flags_are_repeated(conversation: Conversation, request: AskRequest, caller: Caller) -> None:
    """A conversation's folder and access were granted by flags, which count for one command only."""
    only_edits_a_draft = conversation.access == "edit" and (conversation.draft or request.draft)
    if not (request.access or only_edits_a_draft or covers(caller.allow, conversation.access)):
        cause = f"{conversation.id} has {conversation.access} access, which must be given each time."
        raise LocumError("not_allowed", cause, f"Repeat --access {conversation.access}, or give a lower one.")
    is_shared = request.draft or (request.access or conversation.access) != "none"
    folder = conversation.folder if is_shared else None
    if folder and not request.cwd and not any(Path(folder).is_relative_to(root.path) for root in caller.roots):
        raise LocumError("not_allowed", f"{conversation.id} works in {folder}.", "Run this there, or repeat --cwd.")


async def _run_turns(service: Service, caller: Caller, requests: list[AskRequest]) -> list[TurnResult]:
    watched = {}
    for request in requests:
        watcher = TerminalWatcher(is_one_of_several=len(requests) > 1)
        watched[await service.start(caller, request, watcher)] = watcher
    with live_status(lambda: "\n".join(watcher.status(turn) for turn, watcher in watched.items())):
        results = [await service.wait(turn, FOREVER, WHOLE_ANSWER) for turn in watched]
    for watcher in watched.values():
        watcher.end_line()
    return results


def _to_document(result: TurnResult) -> dict[str, Any]:
    reply = render_header(result)
    return reply.meta | {"answer": result.answer.data.decode(), "header": reply.head}


def _show(result: TurnResult, *, is_one_of_several: bool) -> None:
    answer = result.answer.data.decode()
    if answer and not answer.endswith("\n"):
        answer += "\n"
    if is_one_of_several:
        answer = f"==> {result.conversation.agent} <==\n{answer}\n"
    out_verbatim(answer)
    err(render_header(result).head)


def _exit_code(result: TurnResult, request: AskRequest) -> int:
    status = result.outcome.status
    if status == "stopped":
        return EXIT_STOPPED
    if status == "cut" and request.schema:
        return exit_code("invalid_answer")  # A script must not read on, as the output was never checked.
    return exit_code(result.outcome.error)
