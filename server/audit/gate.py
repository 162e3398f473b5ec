"""No agent gets a real prompt unless its style is verified for its version, or it has passed the audit here."""

from dataclasses import asdict, dataclass
from typing import Any

from locum.bridge.agents.launch import Agent
from locum.bridge.errors import LocumError
from locum.bridge.progress import Progress
from locum.bridge.style import loader
from locum.bridge.system.cache import Cache, digest, stamp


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
    verdict = _known_verdict(agent, cache)
    if verdict and verdict.findings:
        return "failed the audit"
    if agent.version and loader.is_verified(agent.style, agent.version):
        return "verified"
    return "passed the audit" if verdict else "audited on first use"


async def require_isolation(agent: Agent, reported: str | None, progress: Progress, cache: Cache) -> None:
    """Called before the agent starts, and again with the version that the running process has `reported`."""
    is_surprise = bool(reported) and reported not in (agent.version or "").split()
    version = reported if is_surprise else agent.version
    # With no version yet, the process has still to report one. If it never does, nothing is verified.
    may_be_verified = bool(version) or reported is None
    if may_be_verified and loader.is_verified(agent.style, version):
        known = _known_verdict(agent, cache)
        if not (known and known.findings):
            return

    async def audit() -> dict[str, Any]:
        progress.report(f"auditing {agent.name} {version or ''}, which has not been verified")
        return asdict(await _audit(agent, version, cache))

    verdict = Verdict(**await cache.remember(_verdict_key(agent, agent.version), audit))
    if is_surprise and verdict.version != reported:
        verdict = Verdict(**await cache.remember(_verdict_key(agent, reported), audit))
    if verdict.findings:
        raise _refusal(agent, version, f"the audit found {'; '.join(verdict.findings)}.")
    if is_surprise and verdict.version != reported:
        raise _refusal(agent, version, f"in the audit's temporary home it ran as version {verdict.version}.")


async def _audit(agent: Agent, version: str | None, cache: Cache) -> Verdict:
    from locum.server.audit.run import run_audit  # The scripted model is slow to import, and seldom needed.

    try:
        run = await run_audit(agent, cache, isolated=True)
    except LocumError as error:
        raise _refusal(agent, version, f"the audit could not run. {error}") from error
    if not run.is_conclusive:
        raise _refusal(agent, version, f"the audit could not finish. {run.error}")
    return Verdict(run.findings, run.version)


def _verdict_key(agent: Agent, version: str | None) -> str:
    kept = [group.names for group in agent.selection or ()]
    program = [agent.command, [stamp(part) for part in agent.command], agent.added]
    return digest("verdict", agent.style.digest, agent.style.canaries, program, version, kept)


def _known_verdict(agent: Agent, cache: Cache) -> Verdict | None:
    stored = cache.get(_verdict_key(agent, agent.version))
    return Verdict(**stored) if stored else None


def _refusal(agent: Agent, version: str | None, reason: str) -> LocumError:
    style = agent.style
    opening = f"Run `locum install {style.agent_name}` for the verified version, or set" if style.install else "Set"
    return LocumError(
        "not_isolated",
        cause=f"{agent.name} {version or ''} was not given the prompt: {reason}",
        advice=f"{opening} `isolate = false` under [agents.{agent.name}] to run it as it is. "
        f"`locum audit {agent.name}` shows more.",
    )
