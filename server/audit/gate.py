"""No agent gets a real prompt unless its style is verified for its version, or it has passed the audit here."""

from dataclasses import asdict, dataclass
from typing import Any

from locum.bridge.agents.launch import Agent
from locum.bridge.errors import LocumError
from locum.bridge.progress import Progress
from locum.bridge.style import loader
from locum.bridge.system.cache import Cache, digest, stamp
from locum.bridge.system.imports import import_in_thread

# Raise this when the audit learns a new check, so that earlier verdicts lapse.
AUDIT_EDITION = 2


@dataclass(frozen=True)
class Verdict:
    """What is kept of an audit."""

    findings: list[str]
    version: str
    """As the agent reported it in the audit."""


def save_verdict(agent: Agent, verdict: Verdict, cache: Cache) -> None:
    """Keep the verdict of an audit that the user ran, in place of any earlier one."""
    cache.put(_verdict_key(agent, agent.version), asdict(verdict))


def audit_status(agent: Agent, cache: Cache) -> str:
    """What is known of an agent's isolation, without running an audit."""
    if not agent.isolated:
        return "off"
    verdict = _cached_verdict(agent, cache)
    if verdict and verdict.findings:
        return "failed the audit"
    if agent.version and loader.is_verified(agent.style, agent.version):
        return "verified"
    return "passed the audit" if verdict else "audited on first use"


async def require_isolation(agent: Agent, reported: str | None, progress: Progress, cache: Cache) -> None:
    """Called before the agent starts, and again with the version that the running process has `reported`."""
    runs_as_other = bool(reported) and reported not in (agent.version or "").split()
    version = reported if runs_as_other else agent.version
    if version and loader.is_verified(agent.style, version):
        known = _cached_verdict(agent, cache)
        if not (known and known.findings):
            return

    async def audit() -> dict[str, Any]:
        progress.report(f"auditing {agent.name} {version or ''}, which has not been verified")
        return asdict(await _audit(agent, version, cache))

    verdict = Verdict(**await cache.remember(_verdict_key(agent, agent.version), audit))
    if runs_as_other and verdict.version != reported:
        verdict = Verdict(**await cache.remember(_verdict_key(agent, reported), audit))
    if verdict.findings:
        raise _refusal(agent, version, f"the audit found {'; '.join(verdict.findings)}.")
    if runs_as_other and verdict.version != reported:
        raise _refusal(agent, version, f"in the audit's temporary home it ran as version {verdict.version}.")


async def _audit(agent: Agent, version: str | None, cache: Cache) -> Verdict:
    await import_in_thread("locum.server.audit.run")  # The scripted model is slow to import, and seldom needed.
    from locum.server.audit.run import run_audit

    try:
        run = await run_audit(agent, cache, isolated=True)
    except LocumError as error:
        raise _refusal(agent, version, f"the audit could not run. {error.cause}", output=error.output) from error
    if run.failure and not run.findings:
        raise _refusal(agent, version, f"the audit could not finish. {run.failure.cause}", output=run.failure.output)
    return Verdict(run.findings, run.version)


def _verdict_key(agent: Agent, version: str | None) -> str:
    kept = [group.names for group in agent.selection or ()]
    program = [agent.command, [stamp(part) for part in agent.command], agent.added]
    return digest("verdict", AUDIT_EDITION, agent.style.digest, agent.style.canaries, program, version, kept)


def _cached_verdict(agent: Agent, cache: Cache) -> Verdict | None:
    stored = cache.get(_verdict_key(agent, agent.version))
    return Verdict(**stored) if stored else None


def _refusal(agent: Agent, version: str | None, reason: str, *, output: str = "") -> LocumError:
    """The registry adds the next step, as it knows which other copies there are."""
    which = version or f"at {agent.command[0]}"
    return LocumError("not_isolated", f"{agent.name} {which} was not given the prompt: {reason}", output=output)
