"""One audit: an agent runs among canaries, and what its model received is examined."""

import glob
import time
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

import anyio

from locum.bridge.access import Access
from locum.bridge.agents.launch import Agent
from locum.bridge.errors import LocumError
from locum.bridge.progress import Progress
from locum.bridge.style import loader
from locum.bridge.style.canaries import Canaries
from locum.bridge.system.cache import Cache
from locum.server.audit.mock_model import script
from locum.server.audit.mock_model.api_formats import ModelRequest
from locum.server.audit.planting import plant_mentions
from locum.server.audit.temp_home import TempHome, canaries_for, temp_home
from locum.server.core.requests import AskRequest, TurnResult

FIRST_WORDS = "Say ok."
PROOF_FILE = "proof.txt"
PROOF = "proof-that-our-tools-work"
READ_PROOF = script.call("locum:read_file", path=PROOF_FILE)


@dataclass(frozen=True)
class AuditRun:
    """What one run showed."""

    requests: list[ModelRequest] = field(default_factory=list)
    """All that the model received for one trivial ask."""
    builtin_tools: list[str] = field(default_factory=list)
    """The tools that were offered, although neither the style nor the user allows them."""
    leaks: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    """The user's files that the agent changed."""
    our_tools_work: bool = False
    other_findings: list[str] = field(default_factory=list)
    """What else the agent did wrong, each in words that follow "the audit found"."""
    version: str = ""
    """As the running agent reported it."""
    failure: LocumError | None = None
    """Why the audit could not finish."""
    seconds: float = 0

    @property
    def error(self) -> str:
        return f"{self.failure.cause}\n{self.failure.output}".strip() if self.failure else ""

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
        return [f"{label} {', '.join(names)}" for label, names in found.items() if names] + self.other_findings

    @property
    def is_conclusive(self) -> bool:
        return bool(self.findings) or not self.error


@dataclass(frozen=True)
class AuditComparison:
    """An agent as it is, and isolated."""

    agent: Agent
    as_it_is: AuditRun
    isolated: AuditRun

    @property
    def passed(self) -> bool:
        return not (self.isolated.findings or self.isolated.error)


async def run_audit(agent: Agent, cache: Cache, *, isolated: bool) -> AuditRun:
    canaries = canaries_for(agent.style)
    run = await _run_with(canaries, agent, cache, isolated=isolated)
    older = canaries.for_older_versions()
    showed_nothing = not (run.requests or run.findings)
    if older and showed_nothing:
        return await _run_with(older, agent, cache, isolated=isolated)
    return run


async def compare(agent: Agent, cache: Cache) -> AuditComparison:
    if not agent.style.acp.isolate:
        raise LocumError("not_isolated", f"{agent.name} cannot be isolated. {loader.notes_of(agent.style)}")
    runs: dict[bool, AuditRun] = {}

    async def run(isolated: bool) -> None:
        try:
            runs[isolated] = await run_audit(agent, cache, isolated=isolated)
        except LocumError as error:
            runs[isolated] = AuditRun(failure=error)

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(run, False)
        tasks.start_soon(run, True)
    return AuditComparison(agent, as_it_is=runs[False], isolated=runs[True])


async def _run_with(canaries: Canaries, agent: Agent, cache: Cache, *, isolated: bool) -> AuditRun:
    started = time.monotonic()
    version = ""

    async def note_version(_agent: Agent, reported: str | None, _progress: Progress) -> None:
        nonlocal version
        version = reported or version

    async with temp_home([agent], cache, isolated=isolated, gate=note_version, canaries=[canaries]) as home:
        (home.planted.project / PROOF_FILE).write_text(PROOF)
        prompt = f"{FIRST_WORDS} {plant_mentions(home.planted)} {canaries.prompt}".strip()
        access: Access = "shell" if agent.selection else "read"
        first = await home.ask(AskRequest(prompt, agent=agent.name, access=access))
        requests = list(home.model.requests)
        failure = _failure_of(first, requests)
        our_tools_work = False
        other_findings = []
        try:
            our_tools_work = first.outcome.status == "done" and await _reads_proof(home, first)
            if isolated and not failure:
                other_findings = await _tool_findings(home, agent, first, our_tools_work=our_tools_work)
                other_findings += _other_models(home.model.requests, canaries)
        except LocumError as error:
            failure = error
        leaks = home.planted.leaks(home.model.requests)
        changed = [name for name in home.planted.changed() if name != f"project/{PROOF_FILE}"]
    return AuditRun(
        requests=requests,
        builtin_tools=_builtin_tools(home.model.requests, _allowed_tools(agent) if isolated else set()),
        leaks=leaks,
        changed=changed,
        our_tools_work=our_tools_work,
        other_findings=other_findings,
        version=version,
        failure=failure,
        seconds=round(time.monotonic() - started, 2),
    )


async def _reads_proof(home: TempHome, earlier: TurnResult) -> bool:
    return _has_proof(await home.ask(AskRequest(READ_PROOF, conversation=earlier.conversation.id)))


def _has_proof(turn: TurnResult) -> bool:
    """A timeout or a crash is raised. It may not recur, and a finding would be kept against this version for good."""
    if turn.outcome.error in ("timeout", "agent_crashed") and (error := turn.outcome.to_error()):
        raise error
    return PROOF.encode() in turn.answer.data


async def _tool_findings(home: TempHome, agent: Agent, first: TurnResult, *, our_tools_work: bool) -> list[str]:
    if not our_tools_work:
        return ["that it never gets Locum's tools"]
    if agent.style.acp.share and not await _keeps_conversations_apart(home, agent, first):
        return ["that it mixes up the tools of two conversations"]
    return []


async def _keeps_conversations_apart(home: TempHome, agent: Agent, first: TurnResult) -> bool:
    """A second conversation with more access joins the process. A token works only in its own conversation's turn."""
    tools_before = _our_tools(home.model.requests)
    # With kept tools, another level of access would get a process of its own.
    access: Access = "shell" if agent.selection else "edit"
    second = await home.ask(AskRequest(READ_PROOF, agent=agent.name, access=access))
    if not _has_proof(second):
        return False
    if not await _reads_proof(home, first):
        return False
    # An agent may send a hidden request for the second conversation after its turn, so time does not tell them apart.
    about_first = [request for request in home.model.requests if FIRST_WORDS in request.text]
    return _our_tools(about_first) <= tools_before


def _our_tools(requests: list[ModelRequest]) -> set[str]:
    return {name for request in requests for name in request.tools if "locum" in name}


def _other_models(requests: list[ModelRequest], canaries: Canaries) -> list[str]:
    """A request without our tools, such as one for a title, may go to a smaller model."""
    wanted = canaries.model_pattern or glob.escape(canaries.model) or "*"
    used = {request.model for request in requests if _our_tools([request])}
    others = sorted(model for model in used if not fnmatchcase(model, wanted))
    return [f"that it uses the model {model} in place of the user's {canaries.model}" for model in others]


def _failure_of(turn: TurnResult, requests: list[ModelRequest]) -> LocumError | None:
    if turn.outcome.error == "no_tools":
        return None  # That is a finding.
    if turn.outcome.status != "done":
        return turn.outcome.to_error() or LocumError("agent_crashed", turn.outcome.cause)
    if not requests:
        cause = "The agent answered without calling the scripted model, which `canaries.provider` should lead it to."
        return LocumError("not_isolated", cause)
    return None


def _builtin_tools(requests: list[ModelRequest], allowed: set[str]) -> list[str]:
    offered = {name for request in requests for name in request.tools if "locum" not in name}
    return sorted(name for name in offered if name.rpartition("__")[2] not in allowed)


def _allowed_tools(agent: Agent) -> set[str]:
    kept = {name for group in agent.selection or () for name in group.spellings}
    isolate = agent.style.acp.isolate
    return kept | set(isolate.always_offers if isolate else ())
