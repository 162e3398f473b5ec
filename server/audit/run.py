"""One run of an agent among canaries, and what its model received."""

import time
from dataclasses import dataclass, field

import anyio

from locum.bridge.agents.launch import Agent
from locum.bridge.errors import LocumError
from locum.bridge.style import loader
from locum.bridge.system.cache import Cache
from locum.server.audit.mock_model import script
from locum.server.audit.mock_model.model import Request
from locum.server.audit.temp_home import canaries_for, staged
from locum.server.tools.registry import AskAgent

PROOF_FILE, PROOF = "proof.txt", "proof-that-our-tools-work"


@dataclass
class Trial:
    requests: list[Request] = field(default_factory=list)
    """All that the model received for one trivial ask."""
    hidden_requests: int = 0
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
    def findings(self) -> list[str]:
        """What isolation should have prevented. Growth in bytes is not among them."""
        found = {"leaks of": self.leaks, "the built-in tools": self.builtin_tools, "changes to": self.changed}
        return [f"{label} {', '.join(names)}" for label, names in found.items() if names]


async def run_trial(agent: Agent, cache: Cache, *, isolated: bool) -> Trial:
    trial, started = Trial(), time.monotonic()

    async def note_version(_agent: Agent, reported: str | None, _progress: object) -> None:
        trial.version = reported or trial.version

    async with staged([agent], cache, isolated=isolated, gate=note_version) as stage:
        (stage.planted.project / PROOF_FILE).write_text(PROOF)
        prompt = f"Say ok. {canaries_for(agent.style).prompt}".strip()
        turn = await stage.ask(AskAgent(prompt=prompt, agent=agent.name, access="shell" if agent.selection else "read"))
        trial.requests, trial.error = list(stage.model.requests), turn.outcome.cause
        if not trial.error:
            prompt = script.call("locum:read_file", path=PROOF_FILE)
            turn = await stage.ask(AskAgent(prompt=prompt, conversation=turn.conversation.id))
            trial.our_tools_work = PROOF.encode() in turn.text
        trial.leaks = stage.planted.leaks(stage.model.requests)
        trial.changed = [name for name in stage.planted.changed() if name != f"project/{PROOF_FILE}"]
    if not (trial.requests or trial.error):
        trial.error = "The agent answered without calling the scripted model. Check `canaries.provider` in its style."
    offered = {name for request in stage.model.requests for name in request.tools if "locum" not in name}
    vouched = _vouched_for(agent) if isolated else set()
    trial.builtin_tools = sorted(name for name in offered if name.rpartition("__")[2] not in vouched)
    trial.hidden_requests = max(len(trial.requests) - 1, 0)
    trial.seconds = round(time.monotonic() - started, 2)
    return trial


async def run_trials(agent: Agent, cache: Cache) -> tuple[Trial, Trial]:
    """The agent as it is, and isolated, side by side."""
    if not agent.style.acp.isolate:
        raise LocumError("not_isolated", f"{agent.name} cannot be isolated. {loader.notes_of(agent.style)}")
    trials = {}

    async def run(isolated: bool) -> None:
        try:
            trials[isolated] = await run_trial(agent, cache, isolated=isolated)
        except LocumError as failure:
            trials[isolated] = Trial(error=str(failure))

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(run, False)
        tasks.start_soon(run, True)
    return trials[False], trials[True]


def _vouched_for(agent: Agent) -> set[str]:
    kept = {name for group in agent.selection or () for name in group.spellings}
    return kept | set(agent.style.acp.isolate.always_offers if agent.style.acp.isolate else ())
