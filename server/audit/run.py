"""One audit: an agent runs among canaries, and what its model received is examined."""

import time
from dataclasses import dataclass, field

import anyio

from locum.bridge.agents.launch import Agent
from locum.bridge.errors import LocumError
from locum.bridge.progress import Progress
from locum.bridge.style import loader
from locum.bridge.system.cache import Cache
from locum.server.audit.mock_model import script
from locum.server.audit.mock_model.api_formats import Request
from locum.server.audit.temp_home import TempHome, canaries_for, temp_home
from locum.server.core.requests import AskRequest, TurnResult

PROOF_FILE = "proof.txt"
PROOF = "proof-that-our-tools-work"


@dataclass(frozen=True)
class AuditRun:
    """What one run showed."""

    requests: list[Request] = field(default_factory=list)
    """All that the model received for one trivial ask."""
    builtin_tools: list[str] = field(default_factory=list)
    """Those offered that neither the style nor the user has vouched for."""
    leaks: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    """The user's files that the agent changed."""
    our_tools_work: bool = False
    version: str = ""
    """As the running agent reported it."""
    error: str = ""
    seconds: float = 0

    @property
    def size(self) -> int:
        return sum(request.size for request in self.requests)

    @property
    def hidden_requests(self) -> int:
        return max(len(self.requests) - 1, 0)

    @property
    def findings(self) -> list[str]:
        """What isolation should have prevented. Growth in bytes is not among them."""
        found = {"leaks of": self.leaks, "the built-in tools": self.builtin_tools, "changes to": self.changed}
        return [f"{label} {', '.join(names)}" for label, names in found.items() if names]

    @property
    def is_conclusive(self) -> bool:
        return bool(self.findings) or not self.error


@dataclass(frozen=True)
class Comparison:
    """An agent as it is, and isolated."""

    agent: Agent
    as_it_is: AuditRun
    isolated: AuditRun

    @property
    def passed(self) -> bool:
        return not (self.isolated.findings or self.isolated.error)


async def run_audit(agent: Agent, cache: Cache, *, isolated: bool) -> AuditRun:
    started = time.monotonic()
    version = ""

    async def note_version(_agent: Agent, reported: str | None, _progress: Progress) -> None:
        nonlocal version
        version = reported or version

    async with temp_home([agent], cache, isolated=isolated, gate=note_version) as home:
        (home.planted.project / PROOF_FILE).write_text(PROOF)
        prompt = f"Say ok. {canaries_for(agent.style).prompt}".strip()
        first = await home.ask(AskRequest(prompt, agent=agent.name, access="shell" if agent.selection else "read"))
        requests = list(home.model.requests)
        our_tools_work = first.outcome.status == "done" and await _reads_proof(home, first)
        leaks = home.planted.leaks(home.model.requests)
        changed = [name for name in home.planted.changed() if name != f"project/{PROOF_FILE}"]
    return AuditRun(
        requests=requests,
        builtin_tools=_builtin_tools(home.model.requests, _vouched_for(agent) if isolated else set()),
        leaks=leaks,
        changed=changed,
        our_tools_work=our_tools_work,
        version=version,
        error=_error_of(first, requests),
        seconds=round(time.monotonic() - started, 2),
    )


async def compare(agent: Agent, cache: Cache) -> Comparison:
    if not agent.style.acp.isolate:
        raise LocumError("not_isolated", f"{agent.name} cannot be isolated. {loader.notes_of(agent.style)}")
    runs: dict[bool, AuditRun] = {}

    async def run(isolated: bool) -> None:
        try:
            runs[isolated] = await run_audit(agent, cache, isolated=isolated)
        except LocumError as error:
            runs[isolated] = AuditRun(error=str(error))

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(run, False)
        tasks.start_soon(run, True)
    return Comparison(agent, as_it_is=runs[False], isolated=runs[True])


async def _reads_proof(home: TempHome, first: TurnResult) -> bool:
    prompt = script.call("locum:read_file", path=PROOF_FILE)
    second = await home.ask(AskRequest(prompt, conversation=first.conversation.id))
    return PROOF.encode() in second.answer.data


def _error_of(turn: TurnResult, requests: list[Request]) -> str:
    if turn.outcome.status != "done":
        return str(turn.outcome.to_error() or turn.outcome.cause)
    if not requests:
        return "The agent answered without calling the scripted model. Check `canaries.provider` in its style."
    return ""


def _builtin_tools(requests: list[Request], vouched_for: set[str]) -> list[str]:
    offered = {name for request in requests for name in request.tools if "locum" not in name}
    return sorted(name for name in offered if name.rpartition("__")[2] not in vouched_for)


def _vouched_for(agent: Agent) -> set[str]:
    kept = {name for group in agent.selection or () for name in group.spellings}
    isolate = agent.style.acp.isolate
    return kept | set(isolate.always_offers if isolate else ())
